"""What a trainee is told after an attempt, as escaped HTML and as figures."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pathattn_lib.readings.reading import MAGNIFICATIONS
from pathattn_lib.reports.findings import TITLES
from pathattn_lib.slides.slide import Slide
from pathattn_lib.views.canvas import INK, MUTED, RULE, caption, wrapped
from pathattn_lib.views.figures import ZOOM_COLOURS
from pathattn_lib.views.panels import plot_comparison
from pathattn_lib.views.teaching.answers import QUESTIONS, Answers, count_right
from pathattn_lib.views.teaching.comparison import Comparison
from pathattn_lib.views.teaching.missed import Region

_MEASURES = {  # each with its name and format
    "agreement": ("Agreement with an expert's map (correlation)", "{:.2f}"),
    "close_looks": ("Experts' close looks also seen closely", "{:.0%}"),
    "coverage": ("Tissue covered beyond the overview", "{:.0%}"),
    "duration_s": ("Time taken", "{:.0f} s"),
}
_YOU = "#d55e00"
_CELL = "text-align:left;padding:1px 18px 1px 0;border-bottom:1px solid #8884"


@dataclass(frozen=True, eq=False)
class Feedback:
    """Displays as tables. `comparison` holds the maps, measures and missed regions."""

    slide: Slide
    comparison: Comparison
    answers: Answers
    key: Answers
    explanation: str
    note: str

    def __repr__(self) -> str:
        return f"Feedback on a reading of {self.slide.name}. {self.note}".strip()

    def _repr_html_(self) -> str:
        missed = [self.describe(region) for region in self.comparison.missed]
        numbered = [f"Region {number}. {text}" for number, text in enumerate(missed, start=1)]
        regions = "".join(map(paragraph, [self.missed_summary(), *numbered]))
        return self.findings_html() + self.measures_html() + regions + paragraph(self.note)

    def findings_html(self) -> str:
        def mark(finding: str) -> str:
            if finding not in self.key:
                return ""
            if finding not in self.answers:
                return "left open"
            return "✓ agrees" if self.answers[finding] == self.key[finding] else "✗ differs"

        rows = [
            [name, self.answers.get(each, "not sure"), self.key.get(each, "not given"), mark(each)]
            for each, name in QUESTIONS.items()
        ]
        verdict = "This lesson has no key, so your findings are kept but not marked."
        if self.key:
            right = count_right(self.answers, self.key)
            verdict = f"You agree with the teacher's key on {right} of {len(self.key)}."
        table = _table(["Finding", "You", "Key for this slide", ""], rows)
        return paragraph(verdict) + table + paragraph(self.explanation)

    def measures_html(self) -> str:
        you, experts = self.comparison.you, self.comparison.experts
        rows = [
            [name, _spread(you[[measure]], form), _spread(experts[measure], form)]
            for measure, (name, form) in _MEASURES.items()
        ]
        advice = "Each expert is measured against the other experts. Experts differ too."
        if experts["agreement"].isna().all():
            advice = "With one expert, nothing shows how far experts agree with each other."
        if not self.comparison.your_map.values.any():
            advice = "Your recording has no pause on the slide. Hold each view for a moment."
        return _table(["", "You", "Experts: mean (range)"], rows) + paragraph(advice)

    def missed_summary(self) -> str:
        if np.isnan(self.comparison.you["close_looks"]):
            return "The experts never went to high power, so there is nothing to have missed."
        if not self.comparison.missed:
            return "You looked closely at every region on which the experts dwelt."
        return "The experts examined these regions at high power, and you did not."

    def describe(self, region: Region) -> str:
        readers = "1 expert" if region.experts == 1 else f"{region.experts} experts"
        what = f"{TITLES[region.finding]}: " if region.finding else ""
        said = f" “{region.said}”" if region.said else ""
        passed = f"You saw it at {region.passed_at:.2g}×." if region.passed_at else ""
        return (
            f"{what}{readers}, {region.share:.0%} of all close looking.{said} "
            f"{passed or 'You never paused with it in view.'}"
        )

    def plot_maps(self) -> Figure:
        """The two maps, with the missed regions numbered on the experts'."""
        maps = {"You": self.comparison.your_map, "The experts": self.comparison.experts_map}
        figure = plot_comparison(self.slide, maps, note=self.note)
        badge = {"boxstyle": "circle,pad=0.25", "facecolor": "white", "edgecolor": _YOU}
        for number, region in enumerate(self.comparison.missed, start=1):
            figure.axes[1].annotate(
                str(number), (region.x, region.y), size=8, ha="center", va="center", bbox=badge
            )
        return figure

    def plot_magnification(self) -> Figure:
        scales = [f"{scale}×" for scale in MAGNIFICATIONS]
        shares = np.array([self.comparison.experts[scales].mean(), self.comparison.you[scales]])
        figure, ax = plt.subplots(figsize=(5.2, 2.0), layout="constrained")
        starts = shares.cumsum(axis=1) - shares
        for scale, share, start, colour in zip(
            scales, shares.T, starts.T, ZOOM_COLOURS, strict=True
        ):
            bars = ax.barh(["Experts", "You"], share, 0.7, start, color=colour, label=scale)
            labels = [f"{part:.0%}" if part >= 0.08 else "" for part in share]
            ink = "white" if colour[:3].sum() < 1.3 else INK
            ax.bar_label(bars, labels, label_type="center", size=8, color=ink)
        what = "Time" if self.comparison.timed else "Pauses (the experts' logs have no times)"
        ax.set_title(f"{what} by magnification", loc="left", size=10)
        ax.set(xticks=[], xlim=(0, 1))
        ax.tick_params(length=0, labelsize=9)
        ax.spines[:].set_visible(False)
        caption(ax, "", self.note)
        figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=8)
        return figure

    def plot_progress(self, attempts: pd.DataFrame) -> Figure:
        """One trainee's attempts, over the range of the experts."""
        titles = {"agreement": "Agreement", "close_looks": "Close looks seen"}
        titles |= {"coverage": "Tissue covered"} | ({"right": "Findings right"} if self.key else {})
        figure, axes = plt.subplots(1, len(titles), figsize=(9, 2.1), layout="constrained")
        for ax, (measure, title) in zip(axes, titles.items(), strict=True):
            ax.plot(attempts["attempt"], attempts[measure], "o-", color=_YOU, clip_on=False)
            ax.set_title(title, loc="left", size=10)
            ax.set_xlabel("Attempt", size=8, color=MUTED)
            ax.set_xlim(0.5, len(attempts) + 0.5)
            ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            ax.tick_params(labelsize=8, color=RULE)
            ax.spines[["top", "right"]].set_visible(False)
            if measure == "right":
                ax.set(ylim=(0, len(self.key)), yticks=range(len(self.key) + 1))
                continue
            ax.set_ylim(min(0, attempts[measure].min()), 1)
            if measure != "agreement":
                ax.yaxis.set_major_formatter(PercentFormatter(1))
            if not (experts := self.comparison.experts[measure].dropna()).empty:
                ax.axhspan(experts.min(), experts.max(), color=RULE, linewidth=2, zorder=0)
        caveat = "Grey is the experts' range. After the first attempt you have seen the answers."
        footer = wrapped(f"{caveat} {self.note}".strip(), figure.get_figwidth(), 8)
        figure.supxlabel(footer, x=0.01, ha="left", size=8, color=MUTED, parse_math=False)
        return figure


def paragraph(text: str) -> str:
    style = 'class="mathjax_ignore" style="margin:4px 0;line-height:1.45;white-space:pre-line"'
    return f"<p {style}>{_as_text(text)}</p>" if text else ""


def _as_text(text: str) -> str:
    """Escaped, with dollar signs kept apart so that Jupyter does not typeset what they enclose."""
    return escape(text).replace("$", "<span>$</span>")


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    def line(cells: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag} style={_CELL!r}>{_as_text(c)}</{tag}>' for c in cells)}</tr>"

    body = "".join(line(cells, "td") for cells in rows)
    return f'<table style="border-collapse:collapse;margin-left:0">{line(head, "th")}{body}</table>'


def _spread(values: pd.Series, form: str) -> str:
    values = values.dropna()
    mean, low, high = (form.format(value) for value in (values.mean(), values.min(), values.max()))
    return "–" if values.empty else mean if low == high else f"{mean} ({low} to {high})"

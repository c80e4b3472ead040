"""Results tables as points with their intervals."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from pathattn_lib.errors import InputError
from pathattn_lib.scores.layout import title
from pathattn_lib.scores.table import ScoreTable
from pathattn_lib.views import canvas


def plot_scores(tables: Mapping[str, ScoreTable], metrics: Sequence[str]) -> Figure:
    """A column of panels for each table, and a row for each of `metrics` that any of them has.

    >>> plot_scores({"HistGen": study.scores("val")}, ["nss", "acc_gleason"])
    """
    frames = [table.frame for table in tables.values()]
    shown = [name for name in metrics if any((frame["metric"] == name).any() for frame in frames)]
    if not shown:
        raise InputError(f"No table has any of {list(metrics)}. See a table's `frame`.")
    widths = [0.5 * frame["arm"].nunique() + 1.6 for frame in frames]
    size = max(sum(widths), 5), 1.7 * len(shown) + 1.5
    figure, axes = plt.subplots(
        len(shown),
        len(frames),
        figsize=size,
        sharex="col",
        sharey="row",
        width_ratios=widths,
        squeeze=False,
        layout="constrained",
    )
    for column, heading, frame in zip(axes.T, tables, frames, strict=True):
        arms = list(frame["arm"].unique())
        compared = {arm.partition(" − ")[2] for arm in arms}
        baseline = compared.pop() if len(compared) == 1 else ""
        for ax, metric in zip(column, shown, strict=True):
            rows = frame[frame["metric"] == metric]
            places = rows["arm"].map(arms.index)
            ax.axhline(0, color=canvas.MUTED, linewidth=0.6)
            ax.vlines(places, rows["low"], rows["high"], color="C0")
            ax.plot(places, rows["mean"], "o", color="C0")
            ax.spines[["top", "right"]].set_visible(False)
            ax.grid(axis="y", alpha=0.25)
        names = [arm.removesuffix(f" − {baseline}") for arm in arms]
        slant = {"rotation": 30, "ha": "right"} if max(map(len, names)) > 5 else {}
        column[-1].set_xticks(range(len(arms)), names, parse_math=False, **slant)
        column[-1].set_xlim(-0.5, len(arms) - 0.5)
        heading += f"\ngain over {baseline}" if baseline else ""
        column[0].set_title(heading, size=10, loc="left", parse_math=False)
    for ax, metric in zip(axes[:, 0], shown, strict=True):
        ax.set_ylabel(title(metric), parse_math=False)
    notes = " ".join(dict.fromkeys(table.note for table in tables.values()))
    footer = canvas.wrapped(f"Bars are 95% intervals. {notes}", size[0], 8)
    figure.supxlabel(footer, size=8, color=canvas.MUTED, x=0.01, ha="left", parse_math=False)
    return figure

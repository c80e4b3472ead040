"""A results table as HTML, Markdown, LaTeX or plain text. Users' names and notes stay text."""

import math
import re
from html import escape

import pandas as pd

_TITLES = {"nss": "NSS", "kl": "KL ↓", "auc": "AUC", "cc": "CC", "sim": "SIM", "rouge_l": "ROUGE-L"}
_TITLES |= {"sentence_nss": "Sentence NSS", "sentence_lead": "Sentence lead"}
_FINDING_SCORES = {"acc": "accuracy", "sens": "sensitivity", "spec": "specificity"}
_FINDINGS = {"gleason": "Gleason", "pni": "PNI", "idc": "IDC", "epe": "EPE", "margin": "Margin"}
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: "{" + sign + "}" for sign in "[*"}  # after a row's end they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"−": "$-$", "↓": r"$\downarrow$"}
)
_CELL = "padding:4px 10px;vertical-align:top;white-space:nowrap"


def html(frame: pd.DataFrame, note: str) -> str:
    def row(cells: list[list[str]], tag: str) -> str:
        shown = (
            f'<{tag} style="{_CELL};text-align:{"right" if column else "left"}">{escape(first)}'
            + "".join(f'<br><small style="opacity:.7">{escape(line)}</small>' for line in rest)
            + f"</{tag}>"
            for column, (first, *rest) in enumerate(cells)
        )
        return f"<tr>{''.join(shown)}</tr>"

    head, *body = _grid(frame)
    return (
        '<div class="mathjax_ignore tex2jax_ignore" style="overflow-x:auto">'
        '<table style="font-variant-numeric:tabular-nums;margin-left:0;table-layout:auto">'
        f"<thead>{row(head, 'th')}</thead>"
        f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody></table>"
        f'<p style="font-size:.85em;opacity:.8">{escape(_caption(frame, note))}</p></div>'
    )


def markdown(frame: pd.DataFrame, note: str) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_|<>&$~#]|\](?=[(\[:]))", r"\\\1", words)

    head, *body = ([text(" ".join(cell)) for cell in row] for row in _grid(frame))
    rule = [":--", *["--:"] * (len(head) - 1)]
    lines = [f"| {' | '.join(row)} |" for row in (head, rule, *body)]
    return "\n".join([*lines, "", text(_caption(frame, note)), ""])


def latex(frame: pd.DataFrame, note: str) -> str:
    def cell(lines: list[str]) -> str:
        first, *rest = (line.translate(_LATEX) for line in lines)
        if not rest:
            return first
        below = "".join(rf"\\{{\scriptsize {line}}}" for line in rest)
        return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{first}{below}\end{{tabular}}"

    grid = _grid(frame)
    head, *body = (" & ".join(map(cell, row)) + r" \\" for row in grid)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_caption(frame, note).translate(_LATEX)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}",
        *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def plain(frame: pd.DataFrame, note: str) -> str:
    """A line per metric, because a terminal has no room for a column each."""
    rows = [[" ".join(cell) for cell in column] for column in zip(*_grid(frame), strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, _caption(frame, note)])


def _grid(frame: pd.DataFrame) -> list[list[list[str]]]:
    """A head, then a row per arm; each cell is a few lines."""
    metrics = list(frame["metric"].unique())
    grid = [[["Arm"], *([title(metric)] for metric in metrics)]]
    for arm, rows in frame.groupby("arm", sort=False):
        figures = {row["metric"]: _figure(row) for row in rows.to_dict("records")}
        seeds = rows["seeds"].max()
        label = [_one_line(arm), *([f"({seeds:.0f} seeds)"] if seeds > 1 else [])]
        grid.append([label, *(figures.get(metric, [""]) for metric in metrics)])
    return grid


def _figure(row: dict) -> list[str]:
    count = f"n = {row['n']}"
    if math.isnan(row["mean"]):
        return ["n/a", count]
    mean, low, high = (f"{row[key]:z.3f}".replace("-", "−") for key in ("mean", "low", "high"))
    return [mean, count] if math.isnan(row["low"]) else [mean, f"[{low}, {high}]", count]


def title(metric: str) -> str:
    kind, _, rest = metric.partition("_")
    if kind in _FINDING_SCORES and rest in _FINDINGS:
        return f"{_FINDINGS[rest]} {_FINDING_SCORES[kind]}"
    if kind == "bleu":
        return f"BLEU-{rest}"
    if kind == "meteor" and rest:
        return f"METEOR ({rest.replace('_', ' ')})"
    return _TITLES.get(metric, _one_line(metric))


def _caption(frame: pd.DataFrame, note: str) -> str:
    method = "Brackets are 95% intervals, resampled by patient and seed; n counts cases."
    return _one_line(f"{method if frame['low'].notna().any() else ''} {note}")


def _one_line(text: object) -> str:
    return " ".join(str(text).split())

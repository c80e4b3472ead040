"""A report with the extractor's evidence highlighted."""

from collections.abc import Callable
from html import escape
from itertools import pairwise

from IPython.display import HTML

from pathattn_lib.reports.extract import extract_findings
from pathattn_lib.reports.findings import FINDINGS, TITLES, Findings, grade_group
from pathattn_lib.views.colours import FINDING_COLOURS


def show_evidence(text: str, extractor: Callable[[str], Findings] = extract_findings) -> HTML:
    """The report with the words behind each finding marked, above a key that gives the verdicts.

    >>> html = show_evidence("Gleason 3+4=7. Margins are free of tumour.")
    """
    found = extractor(text)
    cuts = sorted({0, len(text), *(edge for span in found.evidence.values() for edge in span)})
    pieces = []
    for start, end in pairwise(cuts):
        owners = [name for name, (a, b) in found.evidence.items() if a <= start < b]
        pieces.append(_marked(text[start:end], owners) if owners else escape(text[start:end]))
    key = "".join(
        f"<li>{_marked(TITLES[name], [name])} {escape(_verdict(found, name))}</li>"
        for name in FINDINGS
    )
    # The classes keep MathJax from reading a report's dollar signs as formulas.
    return HTML(
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width:52em;line-height:1.6">'
        f'<div style="white-space:pre-wrap;max-height:28em;overflow:auto">{"".join(pieces)}</div>'
        '<ul style="list-style:none;display:flex;flex-wrap:wrap;gap:.2em 1.2em;padding:0;'
        f'margin:.6em 0;font-size:.9em">{key}</ul></div>'
    )


def _marked(text: str, findings: list[str]) -> str:
    title = ", ".join(TITLES[name] for name in findings)
    tint = f"color-mix(in srgb, {FINDING_COLOURS[findings[0]]} 30%, white)"
    style = f"background:{tint};color:#111;border-radius:3px;padding:0 2px"
    return f'<mark title="{title}" style="{style}">{escape(text)}</mark>'


def _verdict(found: Findings, finding: str) -> str:
    value = getattr(found, finding)
    if value is None:
        return "not stated"
    if finding == "gleason":
        return f"{value[0]}+{value[1]}, Grade Group {grade_group(value)}"
    return "present" if value else "absent"

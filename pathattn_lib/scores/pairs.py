"""The check that every score of reports makes on its two lists."""

from collections.abc import Iterable, Mapping, Set

from pathattn_lib.errors import InputError


def paired_reports(
    generated: Iterable[str], references: Iterable[str]
) -> tuple[list[str], list[str]]:
    """Both sides as lists of equal length. A lone string is one report."""
    ours, theirs = _texts(generated, "generated"), _texts(references, "references")
    if len(ours) != len(theirs) or not ours:
        raise InputError(
            f"There are {len(ours)} generated reports and {len(theirs)} references. "
            "Pass one reference for each report, in the same order, and at least one pair."
        )
    return ours, theirs


def _texts(reports: Iterable[str], side: str) -> list[str]:
    if isinstance(reports, Mapping | Set):
        raise InputError(f"`{side}` is a {type(reports).__name__}. Pass a list of report texts.")
    texts = [reports] if isinstance(reports, str) else list(reports)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(
                f"{side}[{index}] is a {type(text).__name__}, not text. "
                "Pass one string for each report, and drop the pairs that lack one."
            )
    return texts

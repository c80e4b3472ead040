"""Soft labels for what a reader says at the microscope."""

from pathattn_lib.reports import vocabulary as v
from pathattn_lib.reports.findings import FINDINGS, RECORDED_ONLY
from pathattn_lib.reports.margins import margin_statements
from pathattn_lib.reports.statements import DOUBTED, Statement, clause_after, statements
from pathattn_lib.reports.words import Words


def label_speech(text: str) -> dict[str, float]:
    """Each finding's label in one utterance: 1 if seen, 0.5 if doubted, 0 if denied or not named.

    Any talk of a pattern counts for "gleason". So does "cribriform", unless it describes
    intraductal carcinoma, and so does "cancer" where no other finding is named.

    >>> labels = label_speech("three plus four, maybe PNI, no tumour at the ink")
    >>> labels["gleason"], labels["perineural_invasion"], labels["positive_margin"]
    (1.0, 0.5, 0.0)
    """
    plain = Words(text).text
    said = {finding: list(statements(plain, term)) for finding, term in v.TERMS.items()}
    said["extraprostatic_extension"] += statements(plain, v.SPOKEN_EXTENSION)
    said["positive_margin"] = list(margin_statements(plain))
    phrased = plain.replace(",", ";")  # "no PNI, three plus four" denies no grade
    grades = list(statements(phrased, v.SPOKEN_GRADE))
    if not any(each.verdict for each in said["intraductal_carcinoma"]):
        grades += statements(phrased, v.SPOKEN_ARCHITECTURE)
    if not (grades or any(said.values()) or v.MARGIN.search(plain)):
        grades += statements(plain, v.SPOKEN_TUMOUR)
    said["gleason"] = grades
    return {
        finding: max((_label(plain, each) for each in said[finding]), default=0.0)
        for finding in FINDINGS + RECORDED_ONLY
    }


def _label(text: str, said: Statement) -> float:
    """In speech, doubt also comes as an afterthought, or as a question."""
    rest = clause_after(text, said.end)
    doubts = list(v.DOUBT.finditer(rest))
    afterthought = doubts and doubts[-1].end() == len(rest)
    asked = text.startswith(" ?", said.end + len(rest))
    return min(said.verdict, DOUBTED) if afterthought or asked else said.verdict

"""The findings of a written report, by offline rules that return their evidence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TypeVar

from pathattn_lib.errors import InputError
from pathattn_lib.reports import vocabulary as v
from pathattn_lib.reports.findings import Findings
from pathattn_lib.reports.gleason import Score, implied_scores, written_scores
from pathattn_lib.reports.margins import margin_statements
from pathattn_lib.reports.sections import Sections, Standing
from pathattn_lib.reports.statements import (
    ABSENT,
    DOUBTED,
    PRESENT,
    Statement,
    clause_after,
    clause_before,
    lead_in,
    statements,
)
from pathattn_lib.reports.words import Words

Located = TypeVar("Located", Score, Statement)

_WHOLE_CASE = v.phrases("overall|composite|global")
_PART_OF_CASE = v.phrases(r"(?<!negative )margins?|contact|tertiary|biopsy|component of|metasta\w+")
_NODULE = v.phrases(
    r"(?:(?P<dominant>dominant|index|main|largest)|"
    r"second|secondary|third|other|smaller|additional|separate|minor|non dominant) "
    r"(?:\w+ ){0,2}(?:nodul\w*|focus|foci|tumor|lesions?)"
)
_NODULE_REACH = 120  # characters from a nodule's name, which may be a heading, to its score
_SPECIMEN = re.compile(
    r"(?:prostatectomy|prostate (?:gland )?(?:and|with) (?:\w+ )?seminal vesicles? :) "
    r"(?:(?!biops|\+|gleason \w+ \d).)*$"
)
_SPECIMEN_REACH = 250
_CORES = v.phrases(r"biopsy|biopsies|cores?")
_WHOLE_GLAND = v.phrases(r"\w{0,6}prostatectomy|margins?|pt")
_NODAL = v.phrases(r"nodes?(?! (?:are )?negative)|nodal|metasta\w+|extranodal")
_ANY_CAPSULE = v.phrases(r"extracapsular|capsular|(?<!periprostatic )(?:fat|adipose)")
_PROSTATIC = v.phrases(r"prostate|prostatectomy|gleason|seminal|perineural|margins?|lobes?")
_NOT_EXTENSION = v.phrases(
    r"extraprostatic (?:portions?|space|parts?|segments?|seminal|lymphatics|urethra)",
    r"periprostatic (?:lymph|nodes?)|extension or microscopic",
)
_STAGE = v.phrases(r"(?:y?p ?t|(?:stage|tnm|ptnm) (?:\W ){0,3}t) (?:(?P<no>2)|3 a\w*|4)")
_RESIDUAL = v.phrases(
    r"(?:[lvnm] ?[01ox]|pn [01]|residual tumor|status) (?:\W ){0,2}r ?(?:(?P<no>[0o])|1)"
)

_NERVE_CODE = v.phrases(r"[lvr] ?[01ox] (?:\W ){0,2}pn ?(?:(?P<no>[0o])|1)")  # never the nodes' pN


def extract_findings(text: str) -> Findings:
    """Gleason patterns and the four other findings of a prostate report, with their evidence.

    A finding is True, False, or None where the report does not state it or only suspects it.

    >>> found = extract_findings("Gleason score 3+4=7. Perineural invasion: not identified.")
    >>> found.gleason, found.perineural_invasion, found.positive_margin
    ((3, 4), False, None)
    """
    if not isinstance(text, str):
        raise InputError(f"A report is a string, not a {type(text).__name__}. Pass its text.")
    words = Words(text)
    plain, sections = words.text, Sections(words.text)
    stated = {
        "perineural_invasion": _decide(
            statements(plain, v.TERMS["perineural_invasion"]), sections, _codes(plain, _NERVE_CODE)
        ),
        "intraductal_carcinoma": _decide(
            statements(plain, v.TERMS["intraductal_carcinoma"]), sections
        ),
        "extraprostatic_extension": _decide(_extension(plain), sections, _codes(plain, _STAGE)),
        "positive_margin": _margin(plain),
    }
    score = _gleason(plain, sections)
    return Findings(
        gleason=score.patterns if score else None,
        **{finding: said.verdict == PRESENT for finding, said in stated.items() if said},
        evidence={
            finding: words.span(said.start, said.end)
            for finding, said in {"gleason": score, **stated}.items()
            if said
        },
    )


def _weightiest(found: Iterable[Located], sections: Sections) -> list[Located]:
    ranked: list[tuple[Standing, Located]] = [
        (sections.standing(each.start, each.end), each) for each in found
    ]
    best = max([Standing.BACKGROUND] + [pair[0] for pair in ranked])
    return [each for standing, each in ranked if standing == best]


def _decide(
    found: Iterable[Statement], sections: Sections, codes: Iterable[Statement] = ()
) -> Statement | None:
    """Present anywhere is present. A stage code speaks where the words are silent or disagree."""
    said = _weightiest((each for each in found if each.verdict != DOUBTED), sections)
    coded = _weightiest(codes, sections)
    if len({each.verdict for each in coded}) == 1:
        agreeing = [each for each in said if each.verdict == coded[0].verdict]
        outranked = _weightiest(said + coded, sections) == coded  # as the clinical history is
        said = agreeing or (coded if outranked else said)
    return max(said, key=lambda each: each.verdict, default=None)


def _codes(text: str, pattern: re.Pattern[str]) -> Iterator[Statement]:
    for match in pattern.finditer(text):
        yield Statement(ABSENT if match["no"] else PRESENT, *match.span())


def _extension(text: str) -> Iterator[Statement]:
    for said in statements(text, v.TERMS["extraprostatic_extension"]):
        if not (_NOT_EXTENSION.search(text, said.start, said.end + 20) or _of_a_node(text, said)):
            yield said
    for match in v.CONFINED.finditer(text):
        lead = lead_in(text, *match.span())
        if lead and lead.verdict != DOUBTED:
            denied = (
                text.startswith(("not ", "no longer "), lead.start) and lead.end - lead.start < 45
            )
            denied = denied or clause_after(text, match.end()).startswith(" : no")
            yield Statement(
                PRESENT if denied else ABSENT, lead.start if denied else match.start(), lead.end
            )


def _of_a_node(text: str, said: Statement) -> bool:
    """Extracapsular extension that follows talk of lymph nodes is through a node's capsule."""
    if not _ANY_CAPSULE.search(text, said.start, said.end):
        return False
    since_prostate = _PROSTATIC.split(text[max(said.start - 150, 0) : said.end])[-1]
    return bool(
        _NODAL.search(since_prostate + _PROSTATIC.split(clause_after(text, said.end)[:40])[0])
    )


def _margin(text: str) -> Statement | None:
    """An addendum that clears one more margin does not clear the others."""
    sections = Sections(text, addenda=Standing.DIAGNOSIS)
    return _decide(margin_statements(text), sections, _codes(text, _RESIDUAL))


def _gleason(text: str, sections: Sections) -> Score | None:
    """The score of the whole case or its dominant nodule; else the most repeated; else the highest.

    A biopsy's cores each have their own score, so there the highest counts however rare it is.
    """
    scores = _weightiest(written_scores(text), sections) or _weightiest(
        implied_scores(text), sections
    )

    is_biopsy = bool(_CORES.search(text)) and not _WHOLE_GLAND.search(text)
    scopes = {score: _scope(text, score, is_biopsy) for score in scores}
    mentions = Counter(score.patterns for score in scores if scopes[score] >= 0)

    def rank(score: Score) -> tuple[int, ...]:
        votes = 0 if is_biopsy else mentions[score.patterns]
        named = not is_biopsy and text.startswith(("gleason", "primary"), score.start)
        return (
            scopes[score],
            votes,
            named,
            sum(score.patterns),
            score.patterns[0],
            -score.start,
        )

    return max(scores, key=rank, default=None)


def _scope(text: str, score: Score, is_biopsy: bool) -> int:
    """2: the whole case. 1: its dominant nodule, diagnosis line or table. -1: a lesser part."""
    before = clause_before(text, score.end)
    if _WHOLE_CASE.search(before):
        return 2
    if not is_biopsy and _PART_OF_CASE.search(before):
        return -1
    nodules = list(_NODULE.finditer(text, max(score.start - _NODULE_REACH, 0), score.start))
    if nodules:
        return 1 if nodules[-1]["dominant"] else -1
    heads_diagnosis = _SPECIMEN.search(text, max(score.start - _SPECIMEN_REACH, 0), score.start)
    return int(bool(heads_diagnosis) or text.startswith("primary", score.start))

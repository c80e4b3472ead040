"""Is a finding that is named at some place in a text affirmed, denied or doubted there?"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pathattn_lib.reports import vocabulary as v

PRESENT, DOUBTED, ABSENT = 1.0, 0.5, 0.0
_REACH = 160  # characters on each side of a term that can bear on it

_LINK = (
    r"(?:\( [^()]{0,40}\) |\) |(?:into|of|by|in|to|through) (?:(?!and |or |"
    r"but )[a-z]+ ){1,4}(?=is |are |was |: )|"
    r"(?:is|are|was|were|has|have|been|also|status|present(?= [:?])|"
    r"identified(?= [:?])|seen(?= [:?])|invasion|extension|involvement|tissues?|fat|spaces?|"
    rf"(?:by|of) (?:the )?{v.TUMOUR}|\w{{3,12}}ly) ){{0,5}}"
)
_ANSWER = re.compile(
    rf" {_LINK}(?P<mark>(?:[-:=?,.¶(/] ){{0,6}})(?:\d \. )?"
    rf"(?:(?P<unknown>{v.UNKNOWN})|(?P<no>{v.NO})|(?P<doubt>{v.DOUBT.pattern})|(?P<yes>{v.YES}))"
    r"(?!\S)(?P<last> [.;!¶)]|$)?"
)
_HEADING = re.compile(rf" {_LINK}:")
_LIST_DENIED = re.compile(
    rf" (?:, {v.gap(8)})?(?:(?:and|nor|/) {v.gap(6)}(?:are |were |: |(?<!is )(?<!was ))|"
    rf"or {v.gap(6)})"
    r"(?:both |all )?(?:absent|not (?:identified|seen|present|observed|noted|found)|"
    r"(?<=: )(?:no|none|negative))(?!\S)"
)
_AFFIRMING = v.phrases(r"with|shows?|showing|has|there is|extensive|focal|multifocal|established")
_FIELD_ANSWER = re.compile(r"(?:invasion|extension|involvement|involved|pin|disease) (?:: )?not? $")
_NEW_ITEM = re.compile(r"(?!.*\b(?:or|nor)\b)(?:.*, (?:and )?|(?:free|negative) .* and )$")

_SITE_ANSWER = re.compile(
    rf" (?:status )?(?:[-:¶,;.] ){{1,4}}(?:{v.SITE} (?:/ |and )?){{1,4}}(?:[-:] )?"
    rf"(?:(?P<no>{v.NO}|clear|uninvolved)|positive|involved|present|yes)(?!\S| :)"
    r"(?: (?:for|of|by) (?:tumor|carcinoma))?(?: \( [^()]{0,30}\))?"
)
_MOST_SITES = 12
_OTHER_SIDE = re.compile(r" (?:on|at|in) the \w+ (?:side )?(?:, )?(?:and|but) (?:is )?present\b")
_DENIED_BULLET = re.compile(
    r"\b(?:negative for|no evidence of|absence of) : (?:(?:¶ )?- [a-z /]{1,50}){0,8}(?:¶ )?- $"
)


@dataclass(frozen=True)
class Statement:
    """A verdict, and where its evidence lies in the plain form of the text."""

    verdict: float
    start: int
    end: int


def clause_before(text: str, index: int) -> str:
    """The words of the same sentence that lead up to `index`."""
    start = text.find(" ", index - _REACH, index) + 1 if index > _REACH else 0
    return v.CLAUSE_END.split(text[start:index])[-1].lstrip()


def clause_after(text: str, index: int) -> str:
    """The words of the same sentence that follow `index`."""
    return v.CLAUSE_END.split(text[index : index + _REACH], maxsplit=1)[0].rstrip()


def statements(text: str, term: re.Pattern[str]) -> Iterator[Statement]:
    """What `text` says at each place where it uses `term`. An unanswered heading says nothing."""
    for match in term.finditer(text):
        if statement := judge(text, *match.span()):
            yield statement


def judge(text: str, start: int, end: int) -> Statement | None:
    """The verdict on the term at `text[start:end]`, from its own answer or else its lead-in."""
    if listed := by_site(text, start, end):
        return listed
    before = clause_before(text, start)
    lead = lead_in(text, start, end)
    answer = _ANSWER.match(text, end, end + _REACH)
    if answer and _answers(answer, before):
        kind = next(name for name in ("unknown", "no", "doubt", "yes") if answer[name])
        if kind == "unknown":
            return None
        if kind == "no" and (other := _OTHER_SIDE.match(text, answer.end(kind))):
            return Statement(PRESENT, start, other.end())
        if kind != "yes":
            verdict = ABSENT if kind == "no" else DOUBTED
            return Statement(verdict, start, answer.end(kind))
        is_field = ":" in answer["mark"] or answer["yes"] == "yes"
        if is_field or lead and lead.verdict == ABSENT and _denies_another(text, lead.start, start):
            return Statement(PRESENT, start, answer.end(kind))
        return lead and Statement(lead.verdict, lead.start, answer.end(kind))
    if not _AFFIRMING.search(before) and (denied := _LIST_DENIED.match(text, end, end + _REACH)):
        return Statement(ABSENT, start, denied.end())
    if bullet := _DENIED_BULLET.search(text, max(start - _REACH, 0), start):
        return Statement(ABSENT, bullet.start(), end)
    return None if lead and lead.verdict == PRESENT and _HEADING.match(text, end) else lead


def by_site(text: str, start: int, end: int) -> Statement | None:
    """The verdict on a heading that is answered site by site: "Apex: negative. Base: positive"."""
    said = None
    for _ in range(_MOST_SITES):
        site = _SITE_ANSWER.match(text, said.end if said else end)
        if site is None:
            break
        if not site["no"]:
            return Statement(PRESENT, start, site.end())
        said = Statement(ABSENT, start, site.end())
    return said


def lead_in(text: str, start: int, end: int) -> Statement | None:
    """The verdict that the words before a term give it: present, unless they say otherwise."""
    opening = start - len(clause_before(text, start))
    stops = [stop.end() for stop in v.SCOPE_END.finditer(text, opening, end) if stop.end() < start]
    offset = max(stops, default=opening)
    scope = text[offset:start]
    doubt, denials = v.DOUBT.search(scope), list(v.DENIAL.finditer(scope))
    if denials and not (doubt and doubt.start() <= denials[-1].start() < doubt.end()):
        return Statement(ABSENT, offset + denials[-1].start(), end)
    if doubt:
        return Statement(DOUBTED, offset + doubt.start(), end)
    return None if v.TOPIC.search(scope) else Statement(PRESENT, start, end)


def _answers(answer: re.Match[str], before: str) -> bool:
    """Whether a yes or no that follows a term is about it, not the start of what comes next."""
    mark = set(answer["mark"].split())
    if ":" in mark:
        return True
    if mark & {".", "¶", ",", "?"}:
        return answer["last"] is not None
    opens_next = answer["no"] in ("no", "negative", "free") and answer["last"] is None
    return not (opens_next and _AFFIRMING.search(" ".join(before.split()[-3:])))


def _denies_another(text: str, denial: int, term: int) -> bool:
    """As in "no extension, perineural invasion present", or a table that has lost its colons."""
    return bool(
        _NEW_ITEM.match(text, denial, term)
        or _FIELD_ANSWER.search(text, max(denial - 20, 0), text.find(" ", denial) + 1)
    )

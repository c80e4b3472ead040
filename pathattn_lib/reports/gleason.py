"""Every Gleason pair in a text, in the many ways that one is written or damaged."""

from collections.abc import Iterator
from dataclasses import dataclass

from pathattn_lib.reports import vocabulary as v
from pathattn_lib.reports.statements import clause_before

_NO_UNIT = r"(?! (?:%|mm|cm|x|g|of \d|cores?)(?!\S))"
# "3+4", and "3+47" where the equals sign is lost.
_SIGNED = v.phrases(
    r"(?<!\+ )(?P<a>[1-5]) (?:[abc] )?(?:\( \d+ % \) )?(?:\+ )+(?:pattern |grade )?"
    rf"(?P<b>[1-5]|for|v)(?P<sum>[2-9]|"
    rf"10)?(?:1?10)?{_NO_UNIT}"
)
# "347", "3 4 7", "7 34", "7 (3, 4)": trusted only right after a word for the score.
_UNSIGNED = v.phrases(
    r"(?:gleason|score|grade|patterns?) "
    r"(?:(?:\( )?primary secondary )?"
    r"(?:(?!\w?primary|\w?secondary)(?:[a-z]+|[-:=,()]) ){0,7}?"
    r"(?:(?P<first>[4-9]|10)(?: / 10|10)? ?(?:[(/,=] )?(?:[a-z]+ ){0,4})?"
    rf"(?P<a>[2-5])(?: [-,/&.tf] | and | ?)(?P<b>[2-5])"
    rf"(?: ?(?:[=(,;] )?(?:(?:score|sum|total) (?:[:=] )?)?(?P<sum>[4-9]|10)(?:1?10)?)?{_NO_UNIT}"
)
_FILLER = r"(?:(?!tertiary|secondary|primary|tumor|total)(?:[a-z]+|[^\w\s+%]) ){0,7}?"
_PRIMARY = v.phrases(
    rf"(?:[a-c]?primary|primarily|predominant|dominant|major|1 st|most (?:prevalent|"
    rf"common)) {_FILLER}([2-5])(?:1{{0,2}}5)?{_NO_UNIT}",
    r"([1-5]) (?:\( |as the |is the )primary",
)
_SECONDARY = v.phrases(
    rf"(?:[a-c]?secondary|2 nd|second most \w+|"
    rf"worst remaining) {_FILLER}([2-5])(?:1{{0,2}}5)?{_NO_UNIT}",
    r"([1-5]) (?:\( |as the |is the )secondary",
)
_MINOR = v.phrases(rf"(?:minor|lesser) {_FILLER}([345]){_NO_UNIT}")
_BOTH = v.phrases(
    rf"primary and secondary (?:[a-z]+ ){{1,6}}([2-5])(?: and (?:pattern )?([2-5])|"
    rf"(?! and \d)){_NO_UNIT}"
)
_GRADING = v.phrases("gleason|patterns?|grades?|score|graded|scores|sum")
_NOT_GRADING = v.phrases(r"stain\w*|intensity|allred|nodes?|blocks?|slides? \w|cassettes?")
_FIELD_REACH = 400  # characters from a primary pattern to its secondary
_BARE_PAIR = v.phrases(
    r"(?:gleason (?:(?!primary)(?:[a-z]+|[:(]) ){0,6}|(?:pattern|grading) (?:\w+ )?of )"
    rf"([345]) ?([345])(?! and \d){_NO_UNIT}"
)
_GRADE_GROUP = v.phrases(r"(?:grade group|isup grade(?: group)?) (?:: )?([123])")
_TOTAL = v.phrases(
    r"gleason (?:(?:score|sum|grade|of|is|:) ){0,3}(6|10|7 [ab](?= [^a-z]|$))(?:1?10)?" + _NO_UNIT
)
_SUM = v.phrases(
    rf"(?:total (?:gleason )?|gleason )(?:score|sum) (?:: |{v.gap(5)}(?:is|of) )?"
    rf"([6-9]|10){_NO_UNIT}"
)
_IMPLIED = {"1": (3, 3), "2": (3, 4), "3": (4, 3), "6": (3, 3), "10": (5, 5)}
_IMPLIED |= {"7 a": (3, 4), "7 b": (4, 3)}


@dataclass(frozen=True)
class Score:
    """A pair of patterns, and where it stands in the plain form of the text."""

    patterns: tuple[int, int]
    start: int
    end: int


def written_scores(text: str) -> Iterator[Score]:
    """The scores that name both patterns."""
    for match in _SIGNED.finditer(text):
        before = clause_before(text, match.start())
        patterns = int(match["a"]), int(match["b"].replace("for", "4").replace("v", "5"))
        graded = _GRADING.search(text, max(match.start() - 80, 0), match.end() + 30)
        plausible = graded or min(patterns) >= 3 and not _NOT_GRADING.search(before)
        if plausible and int(match["sum"] or sum(patterns)) == sum(patterns):
            name = before.rfind("gleason", -30)
            yield Score(
                patterns, match.start() - (len(before) - name if name >= 0 else 0), match.end()
            )
    for match in _UNSIGNED.finditer(text):
        patterns = int(match["a"]), int(match["b"])
        if int(match["first"] or match["sum"] or 0) == sum(patterns):
            yield Score(patterns, *match.span())
    for match in _BOTH.finditer(text):
        yield Score((int(match[1]), int(match[2] or match[1])), *match.span())
    for first in _PRIMARY.finditer(text):
        second = _SECONDARY.search(text, first.end(), first.end() + _FIELD_REACH)
        if second and _GRADING.search(text, max(first.start() - 80, 0), first.end()):
            patterns = int(first[1] or first[2]), int(second[1] or second[2])
            yield Score(patterns, first.start(), second.end())


def implied_scores(text: str) -> Iterator[Score]:
    """Weaker signs: a primary with a sum or minor pattern, "gleason 34", a telling group or sum."""
    for first in _PRIMARY.finditer(text):
        total = _SUM.search(text, max(first.start() - 100, 0), first.end() + _FIELD_REACH)
        primary = int(first[1] or first[2])
        if total and 3 <= int(total[1]) - primary <= 5:
            span = min(first.start(), total.start()), max(first.end(), total.end())
            yield Score((primary, int(total[1]) - primary), *span)
        elif _GRADING.search(first[0]) and (
            minor := _MINOR.search(text, first.end(), first.end() + 80)
        ):
            yield Score((primary, int(minor[1])), first.start(), minor.end())
    for match in _BARE_PAIR.finditer(text):
        yield Score((int(match[1]), int(match[2])), *match.span())
    for pattern in (_GRADE_GROUP, _TOTAL):
        for match in pattern.finditer(text):
            yield Score(_IMPLIED[match[1]], *match.span())

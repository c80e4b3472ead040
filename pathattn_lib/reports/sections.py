"""How much a statement counts, by the part of the report that it stands in."""

import re
from bisect import bisect_right
from enum import IntEnum

from pathattn_lib.reports import vocabulary as v
from pathattn_lib.reports.statements import clause_after, clause_before


class Standing(IntEnum):
    """Only the statements of the highest standing in a report are used."""

    QUOTED = 0  # about an earlier specimen, or withdrawn: never used
    BACKGROUND = 1
    DIAGNOSIS = 2
    CORRECTION = 3


_HEADINGS = v.phrases(
    r"(?P<background>clinical (?:history|information|data|details|diagnosis|notes?|summary)|"
    r"(?:history|indications?|pre ?op)(?= :)|(?:pre|post) ?(?:operative|op) diagnosis|"
    r"(?:gross|macroscopic) (?:description|examination)|(?:gross|macroscopy)(?= [:¶])|"
    r"discrepancy|cqcf|intraoperative (?:consultation|diagnosis)|frozen section diagnosis)",
    r"(?P<addendum>(?<!see )(?:addendum|amendment|(?:amended|corrected|revised|supplementa\w+) "
    r"(?:report|diagnosis))(?: (?:[:¶] )*diagnosis)?)",
    r"(?:final|pathologic|pathological|microscopic) diagnos[ie]s|synoptic|synopsis|checklist",
    r"(?:diagnos[ie]s|microscopy|microscopic(?: \w+)?|conclusions?|summary)(?= [-:¶])",
    r"prostatectomy(?= (?:\) )?[-:])",
)
_EARLIER = v.phrases(
    r"(?:prior|previous|earlier|preoperative|outside|original|initial|preceding|recent) "
    r"(?:\w+ ){0,3}(?:biops\w+|cores?|turp|specimen|report|diagnosis|gleason|material)",
    r"history of|previously|originally|initially|biopsy proven|"
    r"known (?:\w+ )?(?:carcinoma|gleason)",
    r"(?:changed|revised|amended|corrected|upgraded|downgraded) from|rather than|instead of",
    r"(?:patients|men|those) with",
)
_PAST_BIOPSY = v.phrases(r"biops\w+ (?:\S+ ){0,6}(?:showed|revealed|demonstrated|had|was)")
_NOW = v.phrases(
    r"now|current|this specimen|(?<!for )(?:radical )?prostatectomy|diagnosis :|but|however",
    r"(?<=\d )to|(?<=\) )to",
)
_ON_BIOPSY = re.compile(
    r" (?:[^a-z ]+ ){0,5}(?:on|in|at) (?:the |a )?(?:prior|previous|earlier) biops"
)
_CORRECTED = v.phrases(r"corrected|revised|amended|changed|upgraded|downgraded|should read")


class Sections:
    """The headings of one report, in the plain form that `Words` makes."""

    def __init__(self, text: str, addenda: Standing = Standing.CORRECTION) -> None:
        self._text = text
        headings = list(_HEADINGS.finditer(text))
        self._starts = [heading.start() for heading in headings]
        standings = {"background": Standing.BACKGROUND, "addendum": addenda}
        kinds = [standings.get(each.lastgroup or "", Standing.DIAGNOSIS) for each in headings]
        self._kinds = [Standing.DIAGNOSIS, *kinds]

    def standing(self, start: int, end: int) -> Standing:
        """The standing of the statement at `text[start:end]`."""
        before = clause_before(self._text, end)
        if _EARLIER.search(_NOW.split(before)[-1]) or _ON_BIOPSY.match(
            clause_after(self._text, end)
        ):
            return Standing.QUOTED
        if _PAST_BIOPSY.search(_NOW.split(before)[-1]):
            return Standing.BACKGROUND
        if _CORRECTED.search(before):
            return Standing.CORRECTION
        return self._kinds[bisect_right(self._starts, start)]

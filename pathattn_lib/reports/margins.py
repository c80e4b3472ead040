"""Margins. Naming one says nothing, unlike the other findings: it needs a status, or tumour."""

import re
from collections.abc import Iterator

from pathattn_lib.reports import vocabulary as v
from pathattn_lib.reports.statements import (
    ABSENT,
    DOUBTED,
    PRESENT,
    Statement,
    by_site,
    clause_after,
    clause_before,
    lead_in,
    statements,
)

_CLEAR = r"negative|free|clear|clean|uninvolved|benign|unremarkable|tumorfree|uncompromised"
_NEAR = r"close|near|nearly|almost|approach\w*|within|from|away|distance|short|less|mm|cm|closest"
_OTHER = r"but|however|no|not|with|without|while|invasion|extension"
# Words that say which margin: "the inked right posterior (apical) surgical".
_WHICH = rf"(?:(?!(?:{_CLEAR}|{_NEAR}|{_OTHER}|positive|is|are|margins?) )[a-z,/()]+ )"
_STATUS_BEFORE = re.compile(
    rf"(?<!\S)(?:(?P<clear>{_CLEAR})|positive|involved) "
    rf"(?:(?!for |of |by |nodes? |, ){_WHICH}){{0,4}}$"
)
_REACHES = re.compile(
    r"(?<!\S)(?:involv(?:es?|ing|ement (?:of|at))|reach\w*|touch\w*|infiltrat\w+(?: of)?|"
    r"transected at|"
    rf"(?:exten[ds]\w*|goes|going|runs|comes) (?:(?!(?:{_NEAR}|but) )[a-z]+ ){{0,4}}?(?:to|"
    rf"into)|contact with|positive at|"
    rf"(?:{v.TUMOUR}|glands?|cells|pattern \d|present|seen|identified|noted|it|is) "
    r"(?:[a-z]+ly |right |is )?(?:at|on|in(?= the \w+ margin| the margin)))"
    rf" {_WHICH}{{0,9}}$"
)
_STATUS_AFTER = re.compile(
    r" (?:(?!but |however |with |, and |margins? (?!are|is|:|status|uninv|inv|pos|neg))\S+ ){0,12}?"
    rf"(?:(?P<unknown>{v.UNKNOWN})|(?P<doubt>{v.DOUBT.pattern})|"
    rf"(?P<clear>{_CLEAR}|no(?= [.¶]|$)|(?<=[:-] )no|(?<=involvement )no|involved (?:no|"
    rf"none)|\( -(?= \))|(?<=: )(?:none|absent)|"
    rf"not (?:\w+ly )?(?:involved|compromised|affected|positive|"
    r"reached|identified|seen|infiltrated)|r [0o]|"
    rf"(?:no|without) {v.gap(3)}(?:{v.TUMOUR}|involvement))|"
    r"(?P<reached>not (?:free|clear)|cannot be \w+ (?:free|clear)|positive|compromised|affected|"
    r"involved(?! (?:in|:) )(?! no\b)|"
    r"yes|\( \+|infiltrated|r 1|"
    rf"(?:shows?|has|have|contains?) (?:\w+ )?(?:{v.TUMOUR}|involvement)|"
    rf"(?:{v.TUMOUR} (?:is )?(?:\w+ly )?(?:present|involvement|"
    rf"involves))(?! {v.gap(2)}(?:{_NEAR}))|"
    r"involvement (?:is )?(?:present|identified|seen|noted|by)|"
    r"(?<=: )(?:prostatic |acinar ){0,2}(?:adeno)?carcinoma(?= [.¶]|$| (?:, )?gleason)|"
    r"(?<=: )(?:present|focal|extensive|multifocal)))(?!\S)"
)
_FIELD = re.compile(
    r" (?:(?!extension|invasion)[a-z()]+ ){0,5}(?:: (?:[-.¶:] |\d \. ){0,4}|[.¶] "
    r"(?=\S+(?: \S+)? ?(?:[.¶]|$)|(?:free|clear) of|(?:un|not )?involved by|(?:negative|"
    r"positive) for))"
)
_NEXT_FIELD = v.phrases(
    "perineural|extraprostatic|extracapsular|lymph|lymphovascular|angiolymphatic|nodes?",
    "(?<!and )seminal vesicles? (?:invasion|involvement|:)",
)
_NOT_TUMOUR = v.phrases(
    r"benign (?:\w+ ){0,2}(?:glands?|tissue)|art[ei]f[ai]c\w+|not (?:\w+ ){0,2}true|pin|hgpin"
)
_MEASURED = re.compile(
    r"(?<!\S)(?:length|extent|pattern|grade|location|site|distance|number) (?:\S+ ){0,4}$"
)
_LENGTH = re.compile(r" : (?!0 )[\d.]+ [mc]m\b")
_OWN_STATUS = re.compile(
    rf" (?:of \w+ |status |involvement )?(?:(?:are|is|were|was|appears?) )?(?:{_CLEAR}|not|"
    rf"(?<=involvement )no)(?!\S)"
)
_EXCEPT = re.compile(
    rf" (?:(?:of|for) {v.TUMOUR} )?(?:, )?(?:except|apart from|with the exception) "
)
_BARE_INVOLVEMENT = re.compile(r" (?:involvement|positivity)(?= [.,;¶]| and |$)")


def margin_statements(text: str) -> Iterator[Statement]:
    """What `text` says about tumour at each margin that it names."""
    yield from statements(text, v.INCOMPLETE)
    for match in v.MARGIN.finditer(text):
        start, end = match.span()
        before = clause_before(text, start)
        statement = (
            _from_before(text, before, start, end)
            or by_site(text, start, end)
            or _from_after(text, start, end)
        )
        if statement is None:
            continue
        nearby = " ".join(before.split()[-9:]) + text[start - 1 : statement.end]
        if statement.verdict == ABSENT or not _NOT_TUMOUR.search(nearby):
            yield statement


def _from_before(text: str, before: str, start: int, end: int) -> Statement | None:
    """ "Negative surgical margins", "tumour extends to the inked margin"."""
    cue = _STATUS_BEFORE.search(before) or _REACHES.search(before)
    if cue is None:
        return None
    after = clause_after(text, end)
    is_heading = ":" in after.split()[:3] or (
        text.startswith(" ¶", end) and _MEASURED.search(before)
    )
    if is_heading and cue[0].startswith("positive") and _LENGTH.match(after):
        return Statement(PRESENT, start - len(cue[0]), end)
    if is_heading or _OWN_STATUS.match(after) and not _MEASURED.search(before):
        return _from_after(text, start, end)
    cue_start = start - len(before) + cue.start()
    lead = lead_in(text, cue_start, end)
    if cue.groupdict().get("clear"):
        return Statement(ABSENT, cue_start, end)
    return lead


def _from_after(text: str, start: int, end: int) -> Statement | None:
    """ "The margins are free of tumour", "Margin status: positive"."""
    field = _FIELD.match(text, end)
    answer = field.end() - 1 if field else end
    clause = _NEXT_FIELD.split(clause_after(text, answer), maxsplit=1)[0]
    status = _STATUS_AFTER.match(text, answer, answer + len(clause))
    if status is None:
        bare = _BARE_INVOLVEMENT.match(text, end)
        return bare and lead_in(text, start, bare.end())
    if status["clear"] and _EXCEPT.match(text, status.end()):
        return Statement(PRESENT, start, answer + len(clause))
    if status["unknown"]:
        return None
    if status["reached"] and not field:
        return lead_in(text, start, status.end())
    verdict = PRESENT if status["reached"] else DOUBTED if status["doubt"] else ABSENT
    return Statement(verdict, start, status.end())

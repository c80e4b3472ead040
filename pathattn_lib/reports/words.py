"""A text as plain, lower-case, respelled words, each of which remembers where it came from.

The rules in this package match this form, so that none of them has to know about letter case,
wrapped lines, OCR slips or a speech recogniser's spelling. Tokens are separated by one space, and
"¶" marks a line break that ends a statement.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from rapidfuzz import process
from rapidfuzz.distance import OSA

from pathattn_lib.reports.scans import outline, repaired

# Words within an edit or two of these are read as these.
_KEY_WORDS = """
    gleason perineural intraneural intraductal cribriform extraprostatic extracapsular extranodal
    periprostatic lymphovascular angiolymphatic prostatectomy adenocarcinoma carcinoma invasion
    extension margin margins primary secondary tertiary pattern negative positive identified
    involved uninvolved involvement present absent confined seminal vesicle diagnosis addendum
"""
# Real words that lie just as close, and mean something else.
_NEIGHBOURS = """
    intraprostatic intracapsular preprostatic perineal perineum prevent percent preset extensive
    invasive position involves involve identifies identify unidentified confirmed presence absence
    marginal intranodal extradural reason carcinoid confines diagnosed vesicles patterns ascent
    vesical represent presents
"""
# Put together from pieces and from look-alike letters, but not guessed from other slips.
_OTHER_WORDS = """
    cannot tumor no none free clear without reported benign inked surgical score grade capsule
    extends extending infiltration infiltrated involving biopsy history evidence
"""
_LEXICON = (_KEY_WORDS + _NEIGHBOURS).split()
_VARIANTS = {
    "tumor": "tumour tumours tumors tumer turnor",
    "carcinoma": "cancer cancers carcinomas",
    "gleason": "geason gleasons gleeson glisson gleeason glison gleesen",
    "perineural": "paraneural perrineural perryneural parineural perineurial perineuronal",
    "intraductal": "intraductile introductal interductal introductile",
    "cribriform": "cribreform cribiform cribaform cribberform",
    "extraprostatic": "extraprosthetic",
    "not": "isn't aren't wasn't weren't don't doesn't didn't won't wouldn't haven't hasn't",
    "cannot": "can't couldn't",
    "pni": "p.n.i pn&i p&i",
    "epe": "e.p.e ece",
    "+": "plus",
    ":": "| \t",
    "-": "– — • *",
    "2": "two ii",
    "3": "three iii",
    "4": "four iv",
    "5": "five",
    "6": "six",
    "7": "seven",
    "8": "eight",
    "9": "nine",
}
_SPELLING = {word: word for word in _LEXICON + _OTHER_WORDS.split()} | {
    variant: word for word, variants in _VARIANTS.items() for variant in variants.split(" ")
}
_LOOK_ALIKES = {outline(word): word for word in _LEXICON + f"{_OTHER_WORDS} not yes of is".split()}
_ENDINGS = {word[cut:] for word in _SPELLING if word.isalpha() for cut in range(1, len(word))}
_LONG_KEY_WORD = re.compile(f"({'|'.join(word for word in _KEY_WORDS.split() if len(word) > 6)})")
_TOKEN = re.compile(
    r"""(?P<skip>['’]s\b|<unk>)
    | (?P<break>\s{0,9}?[\r\n]\s*)
    | (?i:p\.n\.i|e\.p\.e|pn?&i|[a-z]{2,6}n['’]t)\b
    | [^\W\d_]{1,30}?(?<=[a-z]{2})(?=[A-Z]{3}|[A-Z][a-z]{3})  # "YesSURGICAL"
    | (?P<leader>\.{4,}) | [^\W\d_]+ | \d+(?:\.\d+)? | [^\s_"“”'’`~^]| \t""",
    re.VERBOSE,
)
# A statement does not end on one of these, whatever the line break or the OCR's period says.
_UNFINISHED = re.compile(
    "and|or|of|the|for|to|with|without|by|at|on|in|into|from|is|are|nor|not|any|perineural|"
    "extraprostatic|extracapsular|periprostatic|surgical|inked|gleason|[+=,]"
)
_NEW_ITEM = re.compile(r"[-*•(]|\w{1,2}[.)]|[A-Z][a-z]|[^:.,\n]{1,45}:")
_WRAPPED_LINE_CHARS = 50
_WITH_DIGITS = re.compile(r"\b(?=[A-Za-z]{0,20}[015])(?![nN]0\b)[A-Za-z015]{2,20}\b")


class Words:
    """`.text` is the plain form, and `.span` leads from it back to the original."""

    def __init__(self, original: str) -> None:
        self._tokens: list[tuple[str, int, int]] = []
        for word, start, end in _tokens(_WITH_DIGITS.sub(_lettered, repaired(original))):
            last = self._tokens[-1][0] if self._tokens else ""
            if (
                word in ".¶"
                and _UNFINISHED.fullmatch(last)
                and not _is_paragraph(original[start:end])
            ):
                continue
            if last.endswith(word) and original[self._tokens[-1][1] : end].lower() == (
                f"{last.removesuffix(word)} {word}"  # "extensio n", of which the start was enough
            ):
                continue
            self._add(word, start, end)
        self.text = " ".join(word for word, _, _ in self._tokens)
        self._starts = [0, *accumulate(len(word) + 1 for word, _, _ in self._tokens)]

    def _add(self, word: str, start: int, end: int) -> None:
        """Append a token, or complete a word that came in pieces: "peri-neural", "i nvasi on"."""
        joined = word
        for back, (piece, first, _) in enumerate(reversed(self._tokens[-5:]), 1):
            if joined not in _ENDINGS:
                break
            joined = piece.strip(".") + joined
            if joined in _SPELLING and piece.isalpha():
                self._tokens[-back:] = [(_SPELLING[joined], first, end)]
                return
        self._tokens.append((word, start, end))

    def span(self, start: int, end: int) -> tuple[int, int]:
        """The characters of the original that `text[start:end]` stands for."""
        first, last = (bisect_right(self._starts, index) - 1 for index in (start, end - 1))
        return self._tokens[first][1], self._tokens[last][2]


def _tokens(text: str) -> Iterator[tuple[str, int, int]]:
    line_start, has_capitals = 0, not text.islower()
    for match in _TOKEN.finditer(text):
        start, end = match.span()
        if match.lastgroup == "break":
            opening = text[end : end + 2]
            runs_on = opening == "+ " or has_capitals and opening.isalpha() and opening.islower()
            wrapped = runs_on or start - line_start >= _WRAPPED_LINE_CHARS
            if not wrapped or _NEW_ITEM.match(text, end) or _is_paragraph(match[0]):
                yield "¶", start, end
            line_start = end
        elif match.lastgroup == "leader":
            yield ":", start, end
        elif match.lastgroup is None:
            if (
                match[0] == "-"
                and text[start - 1 : start].isalpha()
                and text[end : end + 1].isalpha()
            ):
                continue
            for word in _respelled(match[0]):
                yield word, start, end


def _lettered(match: re.Match[str]) -> str:
    """A known word that has digits for letters, as "extensi0n" has, in letters alone."""
    known = outline(match[0]) in _LOOK_ALIKES
    letters = str.maketrans("015", "OIS" if match[0].isupper() else "ois")
    return match[0].translate(letters) if known else match[0]


def _is_paragraph(gap: str) -> bool:
    return gap.count("\n") > 1


@lru_cache(maxsize=50_000)
def _respelled(token: str) -> tuple[str, ...]:
    """The word that was meant, or the words that OCR ran together."""
    word = token.lower().replace("’", "'")
    if len(word) > 3 and word not in _SPELLING:
        word = _LOOK_ALIKES.get(outline(word), word)
    if word in _SPELLING or len(word) < 6:
        return (_SPELLING.get(word, word),)
    slips = 1 if len(word) < 9 else 2
    near = process.extractOne(word, _LEXICON, scorer=OSA.distance, score_cutoff=slips)
    if near and word not in (f"no{near[0]}", f"un{near[0]}"):
        return (near[0],)
    return tuple(_SPELLING.get(part, part) for part in _LONG_KEY_WORD.split(word) if part)

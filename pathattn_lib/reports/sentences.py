"""Sentences of a report, in ordinary prose and in HistGen's lower-cased "word . word ." form."""

import re

from pathattn_lib.reports.extract import extract_findings

_ABBREVIATIONS = ("dr", "vs", "e.g", "i.e", "approx", "cf", "fig")
_END = re.compile(
    "".join(rf"(?<!\b{re.escape(word)})" for word in _ABBREVIATIONS) + r"[.!?][\"')\]]?(?=\s)|\n",
    re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"\s*\d{1,2}\.")


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """The (start, end) of each sentence or line that holds a word, without outer spaces.

    >>> sentence_spans("Tumour 1.5 cm. Margins clear.")
    [(0, 14), (15, 29)]
    """
    spans, start = [], 0
    for end in [*(match.end() for match in _END.finditer(text)), len(text)]:
        piece = text[start:end]
        if end < len(text) and _LIST_NUMBER.fullmatch(piece):
            continue
        if any(character.isalnum() for character in piece):
            spans.append((end - len(piece.lstrip()), start + len(piece.rstrip())))
        start = end
    return spans


def finding_sentences(text: str) -> dict[str, tuple[int, int]]:
    """The (start, end) of the sentences that state each finding, as present or as absent.

    >>> finding_sentences("Gleason 3+4. Benign nodes. No perineural invasion.")
    {'gleason': (0, 12), 'perineural_invasion': (27, 50)}
    """
    sentences, found = sentence_spans(text), {}
    for finding, (first, last) in extract_findings(text).evidence.items():
        if stating := [(start, end) for start, end in sentences if start < last and end > first]:
            found[finding] = stating[0][0], stating[-1][1]
    return found

"""Repairs to a scanned form. Each keeps the text's length, so that evidence keeps its place."""

import re

_EMPTY_BOX = re.compile(r"(?:\[[ _]?\]|☐)[^\n\[☐☒☑]*")
_EMPTY_BLANK = re.compile(r"(?<!\S)_{2,9} [^\n_]*")
_TICK = re.compile(r"\[[xX]\]|[☒☑]|(?<!\S)_{1,3}[xX]_{1,3}")
_DAMAGED_PATTERNS = re.compile(
    r"(?<!\w)(?![AS]t)[345AS](?: ?\+ ?|t| t )[345AS](?![A-Za-z])|"
    r"(?:(?<=(?i:grade: ))|(?<=(?i:ttern: )))[AS](?= ?[\r\n/]|$)"
)
_DIGITS = str.maketrans("ASt", "45+")
_LETTERS = str.maketrans("015lc", "oisie")


def repaired(text: str) -> str:
    """Without a form's ticks and unticked options, and with "3+A" and "4t5" as they were typed."""
    forms = [_EMPTY_BOX, _EMPTY_BLANK, _TICK] if _TICK.search(text) else [_EMPTY_BOX]
    for pattern in forms:
        text = pattern.sub(lambda match: "_" * len(match[0]), text)
    return _DAMAGED_PATTERNS.sub(lambda match: match[0].translate(_DIGITS), text)


def outline(word: str) -> str:
    """What OCR sees: the same for "carcinoma" and "carc1norna"."""
    return word.lower().translate(_LETTERS).replace("rn", "m").replace("rri", "m")

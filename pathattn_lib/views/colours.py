"""The colours of findings and mask classes, which are the same in the viewer and in figures."""

from pathattn_lib.readings.reading import LABELS

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_CLASSES = ("#56b4e9", "#009e73", "#f0e442", "#e69f00", "#d55e00", "#cc79a7", "#0072b2", "#555555")
# Dark enough to carry white numerals.
_FINDINGS = ("#d55e00", "#0072b2", "#009e73", "#b07800", "#882255", "#332288", "#117733")
FINDING_COLOURS = dict(zip(LABELS, _FINDINGS, strict=True))
UNLABELLED = "#55606b"


def class_colour(label: int) -> str:
    """By the label's number, so that a class keeps its colour from slide to slide."""
    return _CLASSES[(label - 1) % len(_CLASSES)]

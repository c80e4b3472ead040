"""Which pauses a reader's words and key presses are about."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pathattn_lib.readings.reading import LABELS, Reading, Utterance
from pathattn_lib.reports.spoken import label_speech

BRUSH = 1 / 3  # a pause that gets less of an utterance than this was only brushed by it
_UNFINISHED = re.compile(  # Whisper closes even these with a full stop when the speaker hesitates
    r"\b(?:not|no|the|an?|or|nor|(?:(?:is|are|see|s) no|of|for|without|any|plus)[.…]{0,3})\s*$",
    re.IGNORECASE,
)
_meaning = lru_cache(maxsize=4096)(label_speech)


def label_pauses(
    reading: Reading, start_s: np.ndarray, end_s: np.ndarray, lead_s: float
) -> dict[str, np.ndarray]:
    """A label from 0 to 1 for each finding and each pause.

    An utterance reaches back by `lead_s`, but not into the one before it. The pause that it
    overlaps longest gets its whole label. The others get less where it covers less of them, so
    a long look at something else does not inherit the label from its last half second.
    """
    labels = {finding: np.zeros(len(start_s)) for finding in LABELS}
    late_s = reading.tick_s / 2  # a sampled log shows each move this late, on average
    silent_since = -np.inf
    for said in _sentences(reading.utterances):
        begin = min(said.start_s, max(said.start_s - lead_s, silent_since)) + late_s
        end, silent_since = said.end_s + late_s, said.end_s
        near = slice(np.searchsorted(end_s, begin, "right"), np.searchsorted(start_s, end))
        overlap = np.minimum(end_s[near], end) - np.maximum(start_s[near], begin)
        if not overlap.any():
            continue
        covered = overlap / (end_s[near] - start_s[near])
        share = np.minimum(covered / covered[overlap.argmax()], 1)
        share[share < BRUSH] = 0
        for finding, belief in _meaning(said.text).items():
            labels[finding][near] = np.maximum(labels[finding][near], belief * share)
    for mark in reading.marks:
        pause = np.searchsorted(start_s, mark.time_s, "right") - 1
        if pause >= 0 and mark.time_s <= end_s[pause] + lead_s:
            labels[mark.finding][pause] = 1
    return labels


def _sentences(utterances: Sequence[Utterance]) -> list[Utterance]:
    """Join captions that break a sentence, so that "there is no" stays with what it denies."""
    punctuated = any(said.text.rstrip().endswith(".") for said in utterances)
    joined: list[Utterance] = []
    for said in utterances:
        if joined and said.start_s - joined[-1].end_s < 1.5 and len(joined[-1].text) < 500:
            last = joined[-1]
            open_ended = punctuated and last.text.rstrip()[-1:] not in ".?!"
            if (open_ended and not said.text.partition(" ")[0].istitle()) or _UNFINISHED.search(
                last.text
            ):
                end_s = max(last.end_s, said.end_s)
                joined[-1] = Utterance(
                    last.start_s, end_s, f"{last.text.rstrip('.… ')} {said.text}"
                )
                continue
        joined.append(said)
    return joined

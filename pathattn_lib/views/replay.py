"""A reading as the browser's player needs it."""

from dataclasses import asdict

from pathattn_lib.readings.reading import COLUMNS, LABELS, Reading
from pathattn_lib.readings.scanpath import scanpath
from pathattn_lib.reports.findings import TITLES
from pathattn_lib.views.colours import FINDING_COLOURS
from pathattn_lib.views.layers import Reply, finding_legend

MARK_CAPTION_S = 1.5


def playback(reading: Reading) -> Reply:
    """Captions and labelled spans, with the viewports and any audio as buffers."""
    points = scanpath(reading).points
    labelled = points[list(LABELS)] > 0
    spans = [
        {
            "start_s": start_s,
            "end_s": start_s + dwell_s,
            "colours": [FINDING_COLOURS[finding] for finding in labelled.columns[found]],
        }
        for start_s, dwell_s, found in zip(
            points["time_s"], points["dwell_s"], labelled.to_numpy(), strict=True
        )
        if found.any()
    ]
    marks = [
        {
            "start_s": mark.time_s,
            "end_s": mark.time_s + MARK_CAPTION_S,
            "text": f"[Marked: {TITLES[mark.finding]}]",
        }
        for mark in reading.marks
    ]
    fields = {
        "duration_s": reading.duration_s + reading.held_s()[-1],
        "captions": [asdict(utterance) for utterance in reading.utterances] + marks,
        "findings": spans,
        "classes": finding_legend([finding for finding in LABELS if labelled[finding].any()]),
        "audio_offset_s": reading.audio_offset_s,
    }
    buffers = [reading.viewports[list(COLUMNS)].to_numpy("<f8").tobytes()]
    if reading.audio and reading.audio.is_file():  # a reader may have deleted their voice
        buffers.append(reading.audio.read_bytes())
    return fields, buffers

"""From a log of viewports to a scanpath: the places where the reader paused, with labels.

A pause is defined by distance and time, never by rows, so the rate of the log does not matter.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pathattn_lib.readings.labels import label_pauses
from pathattn_lib.readings.reading import MAX_DWELL_S, Reading, check_finding
from pathattn_lib.reports.findings import FINDINGS

DRIFT = 0.1  # a pause ends when the centre has moved by this share of the viewport's width,
ZOOM_DRIFT = 1.15  # or the magnification has changed by this factor
IN_TRANSIT = 0.3  # the share of its tick that counts, for a sample that probably caught a move


@dataclass(frozen=True, eq=False)
class Scanpath:
    """A reader's pauses, in order.

    `points` has `time_s`, `x`, `y`, `width`, `height`, `magnification`, `dwell_s`, and a label
    from 0 to 1 for each finding. `labelled` says whether the labels decide which points count.
    """

    points: pd.DataFrame
    reader: str = ""
    expertise: str = ""
    labelled: bool = False
    simulated: bool = False

    def positive(self, finding: str | None = None) -> pd.DataFrame:
        """The points labelled with `finding`, or with any of the five that are trained on.

        The added column `weight` is dwell times label. A scanpath without labels keeps all its
        points, though none of them belongs to a particular finding.
        """
        if finding is not None:
            check_finding(finding)
            label = self.points[finding].to_numpy()
        elif self.labelled:
            label = np.max([self.points[name].to_numpy() for name in FINDINGS], axis=0)
        else:
            label = np.ones(len(self.points))
        return self.points.assign(weight=self.points["dwell_s"].to_numpy() * label)[label > 0]


def scanpath(
    reading: Reading,
    labelled: bool = True,
    *,
    min_dwell_s: float = 0.25,
    max_dwell_s: float = MAX_DWELL_S,
    lead_s: float = 1.0,
) -> Scanpath:
    """Merge repeated viewports into pauses, and label them from speech and marks.

    With `labelled=False` every pause counts, as it does for a silent reader. `lead_s` is how
    long the eyes run ahead of the voice.

    >>> scanpath(reading).positive("perineural_invasion")
    """
    views, held = reading.viewports, reading.held_s()
    first = _stretches(views) if reading.timed else np.arange(len(views))
    lasted = np.add.reduceat(held, first)
    pause = (lasted > 0) & (lasted >= min_dwell_s - 1e-6)
    start, lasted = views["time_s"].to_numpy()[first][pause], lasted[pause]
    place = {
        column: (np.add.reduceat(views[column].to_numpy() * held, first)[pause] / lasted).round(6)
        for column in ("x", "y", "width", "height", "magnification")
    }
    labels = label_pauses(reading, start, start + lasted, lead_s)
    dwell = np.minimum(lasted, max_dwell_s)
    if reading.timed and reading.tick_s > min_dwell_s:  # one sample is enough to pass for a pause
        dwell[_in_transit(place, lasted < 1.5 * reading.tick_s)] *= IN_TRANSIT
    has_labels = bool(reading.marks) or any(said.text.strip() for said in reading.utterances)
    return Scanpath(
        pd.DataFrame({"time_s": start, **place, "dwell_s": dwell, **labels}),
        reader=reading.reader,
        expertise=reading.expertise,
        labelled=labelled and has_labels,
        simulated=reading.simulated,
    )


def _stretches(views: pd.DataFrame) -> np.ndarray:
    """The first row of each run of rows that stay near the view with which the run began."""
    values = views[["x", "y", "magnification", "width"]].to_numpy()
    moved = np.flatnonzero(np.append(True, (values[1:] != values[:-1]).any(axis=1)))
    first = []
    x0 = y0 = reach = low = high = 0.0
    for row, x, y, zoom, width in zip(moved.tolist(), *values[moved].T.tolist(), strict=True):
        if not low < zoom < high or (x - x0) ** 2 + (y - y0) ** 2 > reach:
            first.append(row)
            x0, y0, reach = x, y, (DRIFT * width) ** 2
            low, high = zoom / ZOOM_DRIFT, zoom * ZOOM_DRIFT
    return np.array(first)


def _in_transit(place: dict[str, np.ndarray], single: np.ndarray) -> np.ndarray:
    """The single samples that lie on the straight way from the pause before to the one after.

    Several in a row are a reader who scans the slide, and are not among them.
    """
    steps = np.diff([place["x"], place["y"], np.log(place["magnification"])])
    into, onward = steps[:, :-1].copy(), steps[:, 1:]
    for step in (into, onward):
        step[:2] /= place["width"][1:-1]
    lengths = np.linalg.norm(into, axis=0) * np.linalg.norm(onward, axis=0)
    passing = np.zeros(len(single) + 2, bool)
    passing[2:-2] = single[1:-1] & ((into * onward).sum(axis=0) > 0.97 * lengths)
    return passing[1:-1] & ~passing[:-2] & ~passing[2:]

"""Readers side by side: their agreement, their use of magnification, and what they saw."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pathattn_lib.readings.reading import (
    MAGNIFICATIONS,
    Reading,
    nearest_magnification,
)
from pathattn_lib.readings.saliency import saliency
from pathattn_lib.readings.scanpath import Scanpath, scanpath
from pathattn_lib.scores.maps import map_scores
from pathattn_lib.slides.heatmap import Heatmap
from pathattn_lib.slides.slide import Slide

SCORES = ("nss", "kl", "cc", "sim")
_FINE_CELLS = 2_000_000  # of a tissue grid, which is then the slowest part by far


def reader_agreement(
    paths: Sequence[Scanpath], slide: Slide, tissue: Heatmap | None = None
) -> pd.DataFrame:
    """How well the other readers' map predicts each reader, who is a row.

    The mean of a column is the ceiling for a model that is scored on the same slide. A reader's
    own further readings are not among the others. Scores are NaN where either side has no points.

    >>> reader_agreement(paths, slide, find_tissue(slide)).mean(numeric_only=True)
    """

    def share(path: Scanpath) -> np.ndarray:
        values = saliency(path, slide).values.astype(float)
        return values / (values.sum() or 1)

    readers: dict[str | int, list[int]] = {}
    for row, path in enumerate(paths):
        readers.setdefault(path.reader or row, []).append(row)
    scores = np.full((len(paths), len(SCORES)), np.nan)
    rect = (0, 0, *slide.size)
    # Taking one reader from the sum of all keeps time linear, and memory flat, in their number.
    everyone = sum(map(share, paths), np.zeros(()))
    if (
        tissue is not None
        and everyone.ndim
        and tissue.values.size > max(everyone.size, _FINE_CELLS)
    ):
        tissue = tissue.on(Heatmap(everyone.astype(np.float32), rect))  # no finer than the maps
    for rows in readers.values():
        own = [share(paths[row]) for row in rows]
        others = np.maximum(everyone - sum(own), 0)
        if others.sum() < 0.5:
            continue
        for row, values in zip(rows, own, strict=True):
            if values.any():
                found = map_scores(
                    Heatmap(others.astype(np.float32), rect),
                    Heatmap(values.astype(np.float32), rect),
                    points=paths[row].positive()[["x", "y"]].to_numpy(),
                    tissue=tissue,
                )
                scores[row] = [found[name] for name in SCORES]
    index = pd.Index([path.reader for path in paths], name="reader")
    return pd.DataFrame(scores, index=index, columns=list(SCORES))


def time_by_magnification(reading: Reading) -> pd.Series:
    """Seconds spent nearest to 2x, 4x, 10x and 20x, moving or not, with idle time capped."""
    path = scanpath(reading, labelled=False, min_dwell_s=0).points
    scale = nearest_magnification(path["magnification"].to_numpy())
    seconds = [path["dwell_s"][scale == step].sum() for step in MAGNIFICATIONS]
    return pd.Series(seconds, pd.Index(MAGNIFICATIONS, name="magnification"), name="seconds")


def coverage(reading: Reading, tissue: Heatmap, magnification: int = 4) -> float:
    """The share of the tissue that was on screen during a pause at this scale or a closer one.

    The default leaves out the overview, in which every reader covers everything at a glance.
    """
    points = scanpath(reading, labelled=False).points
    points = points[nearest_magnification(points["magnification"].to_numpy()) >= magnification]
    rows, columns = tissue.values.shape
    left, top, width, height = tissue.rect
    across = left + (np.arange(columns) + 0.5) * width / columns
    down = top + (np.arange(rows) + 0.5) * height / rows
    seen = np.zeros((rows, columns), bool)
    for x, y, wide, high in points[["x", "y", "width", "height"]].to_numpy():
        x0, x1 = np.searchsorted(across, (x - wide / 2, x + wide / 2))
        y0, y1 = np.searchsorted(down, (y - high / 2, y + high / 2))
        seen[y0:y1, x0:x1] = True
    total = tissue.values.sum()
    return float(tissue.values[seen].sum() / total) if total else np.nan

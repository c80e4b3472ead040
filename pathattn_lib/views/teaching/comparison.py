"""One reading beside the experts', like with like.

A trainee is mostly silent, so every pause counts on both sides, labelled or not. Agreement is
between two readers at a time, so the trainee's figure and the experts' own mean the same thing.
Where an expert's log has no times, everyone's pauses weigh the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pathattn_lib.readings.compare import coverage, time_by_magnification
from pathattn_lib.readings.reading import MAGNIFICATIONS, Reading, nearest_magnification
from pathattn_lib.readings.saliency import saliency
from pathattn_lib.readings.scanpath import Scanpath, scanpath
from pathattn_lib.slides.heatmap import Heatmap
from pathattn_lib.slides.slide import Slide
from pathattn_lib.slides.tissue import find_tissue
from pathattn_lib.views.teaching.missed import Region, close_looks, followed, missed_regions


@dataclass(frozen=True, eq=False)
class Comparison:
    """`you` is a row of measures, and `experts` has the same row for each expert reading.

    The measures are `agreement` (the mean correlation of this map with each other expert's, on
    tissue), `coverage`, `close_looks` (the share of the other experts' close looking that this
    reader also saw closely), `duration_s`, and the share spent at `2×` to `20×`.
    """

    you: pd.Series
    experts: pd.DataFrame
    your_map: Heatmap
    experts_map: Heatmap
    missed: list[Region]
    timed: bool


class Panel:
    """The experts of one slide, measured once for any number of trainees."""

    def __init__(self, slide: Slide, experts: Sequence[Reading]) -> None:
        self._slide, self._experts = slide, experts
        self._timed = all(expert.timed for expert in experts)
        self._paths = [self._pauses(expert) for expert in experts]
        self._map = saliency(self._paths, slide)
        self._tissue = find_tissue(slide).on(self._map)
        if self._tissue.values.max() < 0.5:  # a stain that the tissue finder does not know
            self._tissue = Heatmap(np.ones_like(self._map.values), self._map.rect)
        self._vectors = np.stack([self._standard(saliency(path, slide)) for path in self._paths])
        self._looks = close_looks(self._paths, slide)
        readers = [expert.reader or number for number, expert in enumerate(experts)]
        rows = []
        for reader, expert, path, vector in zip(
            readers, experts, self._paths, self._vectors, strict=True
        ):
            others = [number for number, other in enumerate(readers) if other != reader]
            rows.append(self._measure(expert, path, vector, others))
        self._measures = pd.DataFrame(rows)

    def compare(self, reading: Reading) -> Comparison:
        path = self._pauses(reading)
        own = saliency(path, self._slide)
        everyone = list(range(len(self._experts)))
        you = self._measure(reading, path, self._standard(own), everyone)
        missed = missed_regions(followed(self._looks, path), self._experts, self._slide.mpp)
        return Comparison(you, self._measures, own, self._map, missed, self._timed)

    def _pauses(self, reading: Reading) -> Scanpath:
        path = scanpath(reading, labelled=False)
        return path if self._timed else replace(path, points=path.points.assign(dwell_s=1.0))

    def _standard(self, heatmap: Heatmap) -> np.ndarray:
        """The tissue's cells, scaled so that a dot product is a correlation; NaN if flat."""
        cells = heatmap.values[self._tissue.values >= 0.5]
        centred = cells - cells.mean()
        return centred / (np.linalg.norm(centred) or np.nan)

    def _measure(
        self, reading: Reading, path: Scanpath, vector: np.ndarray, others: list[int]
    ) -> pd.Series:
        looks = followed(self._looks[self._looks["reading"].isin(others)], path)
        if self._timed:
            spent = time_by_magnification(reading)
        else:
            scales = nearest_magnification(path.points["magnification"].to_numpy())
            spent = pd.Series({scale: np.sum(scales == scale) for scale in MAGNIFICATIONS})
        measures = {
            "agreement": pd.Series((self._vectors @ vector)[others]).mean(),
            "close_looks": looks["share"][~looks["missed"]].sum() if len(looks) else np.nan,
            "coverage": coverage(reading, self._tissue),
            "duration_s": reading.duration_s if reading.timed else np.nan,
        }
        shares = {f"{scale}×": part for scale, part in (spent / (spent.sum() or 1)).items()}
        return pd.Series(measures | shares, dtype=float)

"""How the simulated readers of the showcase slides behave, to set beside real readers.

Run as `python benchmarks/practice_readers.py [seeds]`. Seed 0 is the default cohort.
"""

import sys
import tempfile
from collections.abc import Iterable
from itertools import combinations

import numpy as np
import pandas as pd

import pathattn_lib as pa

ONLY_SHOWCASE = {"base": 0, "train": 0, "val": 0, "test": 0}


def pace(reading: pa.Reading) -> dict[str, float]:
    """Figures of one reading, counted from its raw log."""
    views = reading.viewports
    zoom = views["magnification"].to_numpy()
    zooming = np.diff(zoom) != 0
    panning = np.diff(views[["x", "y"]].to_numpy(), axis=0).any(axis=1) & ~zooming
    starts = [(np.diff(moving.astype(int)) == 1).sum() for moving in (zooming, panning)]
    return {
        "seconds": reading.duration_s,
        "labelled points": len(pa.scanpath(reading).positive()),
        "zooms per 45 s": starts[0] * 45 / reading.duration_s,
        "pans per 45 s": starts[1] * 45 / reading.duration_s,
        "mean magnification": zoom.mean(),
        "peak magnification": zoom.max(),
        "% of time zooming": 100 * zooming.mean(),
        "% of time panning": 100 * panning.mean(),
    }


def agreement(cases: Iterable[pa.Case]) -> pd.DataFrame:
    """The correlation, on tissue, of the maps of each two readers of equal expertise."""
    rows = []
    for case in cases:
        slide = case.slide()
        tissue = pa.find_tissue(slide)
        for points in ("all pauses", "labelled"):
            for one, other in combinations(case.scanpaths(points == "labelled"), 2):
                if one.expertise == other.expertise:
                    maps = pa.saliency(one, slide), pa.saliency(other, slide)
                    rows.append((points, one.expertise, pa.map_scores(*maps, tissue=tissue)["cc"]))
    return pd.DataFrame(rows, columns=["points", "expertise", "cc"])


def main(seeds: int = 1) -> None:
    paces, pairs = [], []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            cases = pa.practice_cohort(size="quick", seed=seed, folder=folder, counts=ONLY_SHOWCASE)
            paces += [pace(reading) for case in cases for reading in case.readings()]
            pairs.append(agreement(cases))
    print(pd.DataFrame(paces).agg(["mean", "median"]).T.round(1))
    print(pd.concat(pairs).groupby(["points", "expertise"])["cc"].describe().round(2))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

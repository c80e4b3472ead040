"""The places that experts examined closely and a trainee did not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from pathattn_lib.readings.reading import LABELS, Reading, nearest_magnification
from pathattn_lib.readings.scanpath import Scanpath
from pathattn_lib.slides.slide import Slide

CLOSE = 10  # a pause nearest to this magnification, or to a higher one, is a close look
REGION_UM = 600  # a region's radius: about one window at 10x
LEAST_SHARE = 0.02  # of the experts' close looking; less is a glance in passing
MOST_REGIONS = 6


@dataclass(frozen=True)
class Region:
    """`x`, `y` and `magnification` are those of the longest expert pause in it."""

    x: float
    y: float
    magnification: float
    experts: int
    share: float  # of the experts' close looking
    finding: str  # what they labelled most here, or ""
    said: str
    passed_at: float  # the trainee's highest magnification with it in view; 0 if it never was


def close_looks(paths: Sequence[Scanpath], slide: Slide) -> pd.DataFrame:
    """Every close pause on the slide. Its `weight` is its share of its reading's close looking."""
    tables = []
    for number, path in enumerate(paths):
        points = path.points
        on_slide = points["x"].between(0, slide.size[0]) & points["y"].between(0, slide.size[1])
        close = nearest_magnification(points["magnification"].to_numpy()) >= CLOSE
        points = points[on_slide & close]
        weight = points["dwell_s"] / points["dwell_s"].sum()
        tables.append(points.assign(reading=number, reader=path.reader or number, weight=weight))
    return pd.concat(tables, ignore_index=True)


def followed(looks: pd.DataFrame, path: Scanpath) -> pd.DataFrame:
    """`looks`, each with its `share` of them all, and whether `path` `missed` it."""
    xy = looks[["x", "y"]].to_numpy()
    passed_at = np.zeros(len(looks))
    views = path.points[["x", "y", "width", "height", "magnification"]].to_numpy()
    for x, y, width, height, magnification in views:
        in_view = (np.abs(xy[:, 0] - x) <= width / 2) & (np.abs(xy[:, 1] - y) <= height / 2)
        passed_at[in_view] = np.maximum(passed_at[in_view], magnification)
    share = looks["weight"] / looks["weight"].sum()
    missed = nearest_magnification(passed_at) < CLOSE
    return looks.assign(share=share, passed_at=passed_at, missed=missed)


def missed_regions(looks: pd.DataFrame, experts: Sequence[Reading], mpp: float) -> list[Region]:
    """The weightiest groups of the missed ones among `followed` looks."""
    looks = looks[looks["missed"]]
    if looks.empty:
        return []
    xy, left = looks[["x", "y"]].to_numpy(), looks["share"].to_numpy(copy=True)
    near = [np.array(around) for around in KDTree(xy).query_ball_point(xy, REGION_UM / mpp)]
    regions: list[Region] = []
    while len(regions) < MOST_REGIONS:
        members = max(near, key=lambda around: left[around].sum())
        if left[members].sum() < LEAST_SHARE:
            break
        regions.append(_region(looks.iloc[members[left[members] > 0]], experts))
        left[members] = 0
    return regions


def _region(looks: pd.DataFrame, experts: Sequence[Reading]) -> Region:
    weights = looks[list(LABELS)].mul(looks["share"], axis=0)
    finding = str(weights.sum().idxmax()) if weights.to_numpy().any() else ""
    longest = looks.loc[(weights[finding] if finding else looks["share"]).idxmax()]
    start, end = longest["time_s"], longest["time_s"] + longest["dwell_s"]
    overlaps = [
        (min(said.end_s, end) - max(said.start_s, start), said.text.strip())
        for said in experts[longest["reading"]].utterances
    ]
    overlap_s, text = max(overlaps, default=(0, ""))
    return Region(
        x=float(longest["x"]),
        y=float(longest["y"]),
        magnification=float(longest["magnification"]),
        experts=looks["reader"].nunique(),
        share=float(looks["share"].sum()),
        finding=finding,
        said=text if overlap_s > 0 else "",
        passed_at=float(longest["passed_at"]),
    )

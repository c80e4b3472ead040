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


def missed_regions(
    trainee: Scanpath, experts: Sequence[Reading], paths: Sequence[Scanpath], slide: Slide
) -> tuple[list[Region], float]:
    """The weightiest regions, and the share of the experts' close looking that was not missed."""
    looks = _close_looks(paths, slide)
    if looks.empty:
        return [], np.nan
    views = trainee.points[["x", "y", "width", "height", "magnification"]].to_numpy()
    xy = looks[["x", "y"]].to_numpy()
    passed_at = np.zeros(len(looks))
    for x, y, width, height, magnification in views:
        in_view = (np.abs(xy - (x, y)) <= (width / 2, height / 2)).all(axis=1)
        passed_at[in_view] = np.maximum(passed_at[in_view], magnification)
    left = np.where(nearest_magnification(passed_at) >= CLOSE, 0, looks["share"])
    seen = max(1 - float(left.sum()), 0)

    near = KDTree(xy).query_ball_point(xy, REGION_UM / slide.mpp)
    regions: list[Region] = []
    while len(regions) < MOST_REGIONS:
        members = np.array(max(near, key=lambda around: left[around].sum()))
        if left[members].sum() < LEAST_SHARE:
            break
        members = members[left[members] > 0]
        regions.append(_region(looks.assign(passed_at=passed_at).iloc[members], experts))
        left[members] = 0
    return regions, seen


def _close_looks(paths: Sequence[Scanpath], slide: Slide) -> pd.DataFrame:
    """Every close pause on the slide. `share` sums to 1, with each reading weighing the same."""
    tables = []
    for number, path in enumerate(paths):
        points = path.points
        on_slide = points["x"].between(0, slide.size[0]) & points["y"].between(0, slide.size[1])
        close = nearest_magnification(points["magnification"].to_numpy()) >= CLOSE
        points = points[on_slide & close]
        share = points["dwell_s"] / points["dwell_s"].sum()
        tables.append(points.assign(reading=number, reader=path.reader or number, share=share))
    looks = pd.concat(tables, ignore_index=True)
    return looks.assign(share=looks["share"] / looks["share"].sum())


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

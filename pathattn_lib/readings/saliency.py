"""The human attention map: scanpath points, blurred at each magnification and merged.

Grids and blurs are set in micrometres, so a map does not depend on the scan's resolution.
"""

from collections.abc import Iterable

import cv2
import numpy as np
from scipy.special import ndtr

from pathattn_lib.errors import InputError
from pathattn_lib.readings.reading import MAGNIFICATIONS, nearest_magnification
from pathattn_lib.readings.scanpath import Scanpath
from pathattn_lib.slides.heatmap import Heatmap
from pathattn_lib.slides.slide import Slide

# At 10x the window is 930 µm high, and a gaze spread evenly over that has a standard deviation
# of 0.29 heights.
SIGMA_UM = 280.0
CELL_UM = 100.0
MIN_CELLS, MAX_CELLS = 32, 2048  # along the slide's longer side


def saliency(
    paths: Scanpath | Iterable[Scanpath],
    slide: Slide,
    finding: str | None = None,
    *,
    magnification: int | None = None,
    sigma_um: float = SIGMA_UM,
    cell_um: float = CELL_UM,
) -> Heatmap:
    """Where readers looked, with a peak of 1; all zero if no point counts.

    Each magnification gets its share of a reader's weight, and each reader gets an equal share
    of the map. `sigma_um` and `cell_um` hold at 10x and follow the viewport's size: half at 20x,
    five times at 2x. `magnification` (2, 4, 10 or 20) keeps one scale alone. Points that are
    centred off the slide are left out.

    >>> saliency([scanpath(reading) for reading in readings], slide, "gleason")
    """
    if magnification not in (None, *MAGNIFICATIONS):
        raise InputError(f"magnification={magnification!r} is no scale. Use 2, 4, 10 or 20.")
    if not (sigma_um > 0 and cell_um > 0):
        raise InputError(f"sigma_um={sigma_um} and cell_um={cell_um} must both be above 0.")
    size = np.array(slide.size, float)
    paths = [paths] if isinstance(paths, Scanpath) else paths
    each = [_points(path, size, finding, magnification) for path in paths]
    points = np.concatenate([np.empty((0, 4)), *each])

    def px(um_at_10x: float, scale: int) -> float:
        return um_at_10x * 10 / scale / slide.mpp

    columns, rows = _grid(size, px(cell_um, MAGNIFICATIONS[-1]))
    merged = np.zeros((rows, columns), np.float32)
    for scale in MAGNIFICATIONS:
        here = points[points[:, 2] == scale]
        if len(here):
            grid = _grid(size, px(cell_um, scale))
            density = _density(here[:, :2], here[:, 3], size, grid, px(sigma_um, scale))
            merged += cv2.resize(density, (columns, rows), interpolation=cv2.INTER_LINEAR)
    return Heatmap(merged, (0, 0, *slide.size)).normalised()


def _points(
    path: Scanpath, size: np.ndarray, finding: str | None, magnification: int | None
) -> np.ndarray:
    """[n, 4]: x, y, scale, and weights that sum to 1."""
    kept = path.positive(finding)
    points = np.column_stack([kept[name] for name in ("x", "y", "magnification", "weight")])
    points[:, 2] = nearest_magnification(points[:, 2])
    points = points[((points[:, :2] >= 0) & (points[:, :2] <= size)).all(axis=1)]
    if magnification is not None:
        points = points[points[:, 2] == magnification]
    points[:, 3] /= points[:, 3].sum()
    return points


def _grid(size: np.ndarray, cell_px: float) -> np.ndarray:
    """The columns and rows of a grid that covers the slide exactly."""
    cell_px = np.clip(cell_px, size.max() / MAX_CELLS, size.max() / MIN_CELLS)
    return np.maximum(np.round(size / cell_px), 1).astype(int)


def _density(
    xy: np.ndarray, weights: np.ndarray, size: np.ndarray, grid: np.ndarray, sigma_px: float
) -> np.ndarray:
    """Weight per slide area. A point keeps its whole weight where its blur leaves the slide."""
    weights = weights / (ndtr((size - xy) / sigma_px) - ndtr(-xy / sigma_px)).prod(axis=1)
    at = xy / size * grid - 0.5
    counts = np.zeros(grid[::-1], np.float32)
    for corner in ((0, 0), (0, 1), (1, 0), (1, 1)):  # sharing among four cells keeps the position
        cell = np.floor(at) + corner
        column, row = np.clip(cell, 0, grid - 1).astype(int).T
        np.add.at(counts, (row, column), weights * (1 - np.abs(at - cell)).prod(axis=1))
    sigma_x, sigma_y = sigma_px / size * grid
    blurred = cv2.GaussianBlur(
        counts, (0, 0), sigmaX=sigma_x, sigmaY=sigma_y, borderType=cv2.BORDER_CONSTANT
    )
    return blurred * counts.size

"""A map over a slide: a small grid, and the level-0 rectangle that it covers."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pathattn_lib.errors import InputError

Rect = tuple[float, float, float, float]
"""x, y, width and height, in level-0 pixels."""

CELLS_PER_PATCH = 4
MAX_CELLS = 2048  # along either side of a map made from patches


@dataclass(frozen=True, eq=False)
class Heatmap:
    """`values[row, col]` holds for one whole cell; the cells tile `rect`, and outside it is 0.

    >>> Heatmap(np.array([[0, 1], [2, 3]]), (0, 0, 200, 200)).at([[150, 50], [250, 50]])
    array([1., 0.], dtype=float32)
    """

    values: np.ndarray
    rect: Rect

    def __post_init__(self) -> None:
        values = np.asarray(self.values, dtype=np.float32)
        if values.ndim != 2 or not values.size or min(self.rect[2:]) <= 0:
            raise InputError(
                "A heatmap needs a grid [rows, columns] and a rectangle (x, y, width, height) "
                f"with an area; got the shape {values.shape} and {self.rect}."
            )
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "rect", tuple(np.asarray(self.rect).tolist()))

    @property
    def cell_px(self) -> tuple[float, float]:
        """The width and height of one cell."""
        rows, cols = self.values.shape
        return self.rect[2] / cols, self.rect[3] / rows

    def at(self, xy: ArrayLike) -> np.ndarray:
        """The values under level-0 points [n, 2]."""
        cells = (np.asarray(xy, dtype=float).reshape(-1, 2) - self.rect[:2]) / self.cell_px
        inside = ((cells >= 0) & (cells < self.values.shape[::-1])).all(axis=1)
        col, row = cells[inside].astype(int).T
        found = np.zeros(len(cells), np.float32)
        found[inside] = self.values[row, col]
        return found

    def centres(self) -> np.ndarray:
        """The level-0 centre of each cell [rows * cols, 2], in the order of `values.ravel()`."""
        x, y = (self._starts(axis) + self.cell_px[axis] / 2 for axis in (0, 1))
        return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)

    def on(self, other: Heatmap) -> Heatmap:
        """This map on the grid of `other`: each cell takes the mean over its own area."""
        if self.rect == other.rect and self.values.shape == other.values.shape:
            return self
        across, down = (
            self._shares(other._starts(axis), other.cell_px[axis], axis)
            * (self.cell_px[axis] / other.cell_px[axis])
            for axis in (0, 1)
        )
        return Heatmap(np.ascontiguousarray(down @ self.values @ across.T), other.rect)

    def normalised(self) -> Heatmap:
        """Scaled to a peak of 1. A map with nothing on it stays as it is."""
        peak = self.values.max()
        return Heatmap(self.values / peak, self.rect) if peak > 0 else self

    def smoothed(self, sigma_px: float) -> Heatmap:
        """Blurred by a Gaussian. The map is 0 beyond its edge, as it is on glass."""
        if sigma_px <= 0:
            return self
        across, down = (sigma_px / side for side in self.cell_px)
        values = cv2.GaussianBlur(
            self.values, (0, 0), sigmaX=across, sigmaY=down, borderType=cv2.BORDER_CONSTANT
        )
        return Heatmap(values, self.rect)

    @classmethod
    def from_patches(
        cls, coords: ArrayLike, patch_px: float, values: ArrayLike, rect: Rect | None = None
    ) -> Heatmap:
        """Paint one value per patch, averaging where patches overlap. They need share no lattice.

        `coords` are top-left corners. The map covers `rect`, or else just the patches.
        """
        corners = np.asarray(coords, dtype=float).reshape(-1, 2)
        heat = np.asarray(values, dtype=np.float32)
        if heat.shape != (len(corners),) or not len(corners):
            raise InputError(
                f"A heatmap needs patches and one value for each; got {len(corners)} patches "
                f"and values of shape {heat.shape}."
            )
        if rect is None:
            (x, y), (right, bottom) = corners.min(axis=0), corners.max(axis=0) + patch_px
            rect = (x, y, right - x, bottom - y)
        cell_px = max(patch_px / CELLS_PER_PATCH, max(rect[2:]) / MAX_CELLS)
        cols, rows = np.ceil(np.divide(rect[2:], cell_px)).astype(int)
        grid = cls(np.zeros((rows, cols), np.float32), rect)
        across, down = (grid._shares(corners[:, axis], patch_px, axis) for axis in (0, 1))
        total = (down.T @ across.multiply(heat[:, None])).toarray(order="C")
        cover = (down.T @ across).toarray(order="C")
        return cls(total / np.maximum(cover, 1), rect)

    def _starts(self, axis: int) -> np.ndarray:
        return self.rect[axis] + np.arange(self.values.shape[1 - axis]) * self.cell_px[axis]

    def _shares(self, starts: np.ndarray, length: float, axis: int) -> sparse.csr_array:
        """[spans, cells]: the share of each cell along `axis` (0 is x) that each span covers."""
        count = self.values.shape[1 - axis]
        low = (starts[:, None] - self.rect[axis]) / self.cell_px[axis]
        reach = length / self.cell_px[axis]
        cells = np.floor(low).clip(0, count) + np.arange(min(np.ceil(reach) + 1, count))
        share = np.minimum(low + reach, cells + 1) - np.maximum(low, cells)
        kept = (share > 1e-9) & (cells < count)
        rows = np.concatenate([[0], kept.sum(axis=1).cumsum()])
        return sparse.csr_array(
            (share[kept].astype(np.float32), cells[kept].astype(int), rows),
            shape=(len(starts), count),
        )

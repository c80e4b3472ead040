"""Orders for patches. Along a Hilbert curve, any run of patches is a compact piece of tissue."""

import numpy as np
from numpy.typing import ArrayLike

from pathattn_lib.errors import InputError


def hilbert_order(coords: ArrayLike) -> np.ndarray:
    """The permutation that walks positions [n, 2] along a Hilbert curve.

    >>> hilbert_order([[0, 0], [256, 0], [0, 256], [256, 256]])
    array([0, 2, 3, 1])
    """
    cells = np.asarray(coords).reshape(-1, 2).astype(np.int64)
    if not len(cells):
        return np.arange(0)
    cells -= cells.min(axis=0)
    x, y = (cells // max(1, np.gcd.reduce(cells, axis=None))).T
    distance = np.zeros(len(cells), np.int64)
    for bit in reversed(range(int(max(x.max(), y.max())).bit_length())):
        right, lower = (x >> bit) & 1, (y >> bit) & 1
        distance = 4 * distance + ((3 * right) ^ lower)
        # Turn the quadrant so that its curve starts where the last quadrant's ended.
        mirror = -(right & (1 - lower))
        x, y = np.where(lower, x, y ^ mirror), np.where(lower, y, x ^ mirror)
    return np.argsort(distance, kind="stable")


def patch_order(coords: np.ndarray, order: str) -> np.ndarray:
    """The permutation for "hilbert" order, or for "raster": row by row."""
    if order == "hilbert":
        return hilbert_order(coords)
    if order == "raster":
        return np.lexsort(coords.T)
    raise InputError(f"order must be 'hilbert' or 'raster'; got {order!r}.")

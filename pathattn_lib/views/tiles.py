"""A slide as JPEGs for the browser: a thumbnail, and the tiles of a pyramid that halves."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np

from pathattn_lib.errors import InputError
from pathattn_lib.slides.slide import READ_THREADS, Slide

TILE_PX = 256
THUMBNAIL_PX = 768


def thumbnail_jpeg(slide: Slide) -> bytes:
    return _jpeg(slide.thumbnail(THUMBNAIL_PX), quality=70)


def tile_jpegs(slide: Slide, tiles: Sequence[Sequence[int]]) -> list[bytes]:
    """A JPEG for each (halvings, column, row). Zero halvings is level 0."""
    with ThreadPoolExecutor(READ_THREADS) as pool:
        return list(pool.map(lambda tile: _jpeg(_tile(slide, *tile), quality=88), tiles))


def _tile(slide: Slide, halvings: int, column: int, row: int) -> np.ndarray:
    step = 2**halvings
    x, y = column * TILE_PX * step, row * TILE_PX * step
    if not (0 <= x < slide.size[0] and 0 <= y < slide.size[1]):
        raise InputError(f"{slide.name} has no tile at ({x}, {y}). Reload the page.")
    # An edge tile ends on a whole pixel, a little past the slide, so that it is not stretched.
    width = min(TILE_PX, math.ceil((slide.size[0] - x) / step))
    height = min(TILE_PX, math.ceil((slide.size[1] - y) / step))
    return slide.read_region((x, y, width * step, height * step), (width, height))


def _jpeg(pixels: np.ndarray, quality: int) -> bytes:
    return bytes(imagecodecs.jpeg8_encode(pixels, level=quality))

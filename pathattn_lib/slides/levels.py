"""Three ways to the pixels of one level: OpenSlide, JPEG tiles decoded directly, a plain image.

Each hands out a `Read`. Like OpenSlide's `read_region`, it takes a level-0 corner and a size in
the level's own pixels. It gives uint8 RGB, white off the slide, and is safe to share in threads.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import openslide
import tifffile
from PIL import Image

Read = Callable[[float, float, int, int], np.ndarray]

TILE_CACHE_BYTES = 48 * 2**20
# Other vendors' TIFFs overlap their tiles or pad their levels, which only OpenSlide undoes.
PLAIN_TILED_VENDORS = ("aperio", "generic-tiff")
JPEG_COLOUR_SPACES = {tifffile.PHOTOMETRIC.RGB: "RGB", tifffile.PHOTOMETRIC.YCBCR: "YCbCr"}


@dataclass(frozen=True)
class OpenSlideLevel:
    """A level of anything that OpenSlide opens."""

    handle: openslide.OpenSlide
    index: int
    downsample: float

    def reader(self) -> Read:
        return self._read

    def _read(self, x: float, y: float, width: int, height: int) -> np.ndarray:
        return on_white(self.handle.read_region((round(x), round(y)), self.index, (width, height)))


@dataclass(frozen=True, eq=False)
class JpegLevel:
    """A TIFF level of JPEG tiles. Decoding them here saves OpenSlide's trip through ARGB."""

    path: Path
    size: tuple[int, int]
    downsample: float
    tile_px: tuple[int, int]
    offsets: np.ndarray
    lengths: np.ndarray
    tables: bytes | None
    colour_space: str

    def reader(self) -> Read:
        """Neighbouring patches share decoded tiles for as long as the reader lives."""
        kept = max(4, TILE_CACHE_BYTES // (3 * math.prod(self.tile_px)))
        tile = lru_cache(kept)(self._decode)
        return partial(_assemble, tile, self.tile_px, self.size, self.downsample)

    def _decode(self, col: int, row: int) -> np.ndarray:
        index = row * math.ceil(self.size[0] / self.tile_px[0]) + col
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.offsets[index])
            data = file.read(self.lengths[index])
        if len(data) < self.lengths[index]:
            raise OSError(f"the file ends before tile {index} does")
        # The TIFF tag, not the JPEG stream, names the colour space: Aperio's RGB has no marker.
        tile = imagecodecs.jpeg8_decode(
            data, tables=self.tables, colorspace=self.colour_space, outcolorspace="RGB"
        )
        if tile.shape[1::-1] != self.tile_px:
            raise OSError(f"tile {index} has the wrong size")
        return tile


@dataclass(frozen=True, eq=False)
class ArrayLevel:
    """A level held in memory."""

    pixels: np.ndarray
    downsample: float

    def reader(self) -> Read:
        height, width = self.pixels.shape[:2]
        size = (width, height)
        return partial(_assemble, lambda col, row: self.pixels, size, size, self.downsample)


Level = OpenSlideLevel | JpegLevel | ArrayLevel


def slide_levels(path: Path, handle: openslide.OpenSlide) -> list[Level]:
    """The levels of a slide, finest first, each on the fastest way that gives the same pixels."""
    levels: list[Level] = [
        OpenSlideLevel(handle, index, downsample)
        for index, downsample in enumerate(handle.level_downsamples)
    ]
    if handle.properties[openslide.PROPERTY_NAME_VENDOR] not in PLAIN_TILED_VENDORS:
        return levels
    with tifffile.TiffFile(path) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        sizes = [(page.imagewidth, page.imagelength) for page in pages]
        for index, size in enumerate(handle.level_dimensions):
            if sizes.count(size) == 1 and _has_plain_tiles(page := pages[sizes.index(size)]):
                levels[index] = JpegLevel(
                    path,
                    size,
                    levels[index].downsample,
                    (page.tilewidth, page.tilelength),
                    np.array(page.dataoffsets),
                    np.array(page.databytecounts),
                    page.jpegtables,
                    JPEG_COLOUR_SPACES[tifffile.PHOTOMETRIC(page.photometric)],
                )
    return levels


def image_levels(path: Path) -> list[Level]:
    """A PNG or JPEG in memory, halved again and again so that an overview stays cheap."""
    with Image.open(path) as image:
        pixels = on_white(image)
    levels: list[Level] = [ArrayLevel(pixels, 1)]
    while min(pixels.shape[:2]) >= 512:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        levels.append(ArrayLevel(pixels, 2 ** len(levels)))
    return levels


def on_white(image: Image.Image) -> np.ndarray:
    """RGB pixels, with glass where the image is transparent."""
    if not image.has_transparency_data:
        return np.array(image.convert("RGB"))
    image = image.convert("RGBA")
    glass = Image.new("RGB", image.size, "white")
    glass.paste(image, mask=image)
    return np.array(glass)


def _has_plain_tiles(page: tifffile.TiffPage) -> bool:
    return (
        page.is_tiled
        and page.compression == tifffile.COMPRESSION.JPEG
        and page.photometric in JPEG_COLOUR_SPACES
        and (page.samplesperpixel, page.bitspersample, page.planarconfig) == (3, 8, 1)
        and len(page.dataoffsets) == len(page.databytecounts) == math.prod(page.chunked)
        and all(page.databytecounts)  # OpenSlide fills a missing tile from a finer level
    )


def _assemble(
    tile: Callable[[int, int], np.ndarray],
    tile_px: tuple[int, int],
    size: tuple[int, int],
    downsample: float,
    x: float,
    y: float,
    width: int,
    height: int,
) -> np.ndarray:
    """Cut a region out of tiles. A corner between two pixels is interpolated, as in OpenSlide."""
    left, top = math.floor(x / downsample), math.floor(y / downsample)
    shift_x, shift_y = x / downsample - left, y / downsample - top
    spare = int(max(shift_x, shift_y) > 0.01)
    region = np.full((height + spare, width + spare, 3), 255, np.uint8)
    for row, from_y, to_y in _spans(top, height + spare, tile_px[1], size[1]):
        for col, from_x, to_x in _spans(left, width + spare, tile_px[0], size[0]):
            region[to_y, to_x] = tile(col, row)[from_y, from_x]
    if not spare:
        return region
    centre = ((width - 1) / 2 + shift_x, (height - 1) / 2 + shift_y)
    return cv2.getRectSubPix(region, (width, height), centre)


def _spans(start: int, length: int, tile_px: int, limit: int) -> list[tuple[int, slice, slice]]:
    """Along one axis: each tile that a region touches, the part taken, and where it lands."""
    low, high = max(start, 0), min(start + length, limit)
    spans = []
    while low < high:
        index, within = divmod(low, tile_px)
        taken = min(tile_px - within, high - low)
        spans.append(
            (index, slice(within, within + taken), slice(low - start, low - start + taken))
        )
        low += taken
    return spans

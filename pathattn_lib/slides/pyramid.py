"""Writing an image as a slide."""

from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
import tifffile

from pathattn_lib.storage import atomic

TILE_PX = 256
LEVEL_STEP = 4
UM_PER_CM = 10_000


class Rows(Protocol):
    """uint8 RGB [height, width, 3]: an array, or anything that makes its rows on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


def write_pyramid(path: str | Path, image: Rows, mpp: float) -> None:
    """Write a JPEG-tiled TIFF with levels 1, 4, 16 and so on. The image is read once, in strips."""
    with atomic(Path(path)) as scratch, tifffile.TiffWriter(scratch, bigtiff=True) as tiff:
        downsample = 1
        while True:
            height, width = image.shape[:2]
            coarser = np.empty((height // LEVEL_STEP, width // LEVEL_STEP, 3), np.uint8)
            tiff.write(
                _tiles(image, coarser),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": 90},
                resolution=(UM_PER_CM / (mpp * downsample),) * 2,
                resolutionunit="CENTIMETER",
                subfiletype=int(downsample > 1),
                metadata=None,
                buffersize=2**24,
            )
            if max(height, width) <= 2 * TILE_PX or min(height, width) < 4 * LEVEL_STEP:
                return
            image = coarser
            downsample *= LEVEL_STEP


def _tiles(image: Rows, coarser: np.ndarray) -> Iterator[np.ndarray]:
    """The image's tiles, row by row. The next level is written into `coarser` on the way."""
    height, width = image.shape[:2]
    for top in range(0, height, TILE_PX):
        strip = image[top : min(top + TILE_PX, height)]
        shrunk = coarser[top // LEVEL_STEP : (top + TILE_PX) // LEVEL_STEP]
        rows, cols = shrunk.shape[:2]
        if shrunk.size:
            whole = strip[: rows * LEVEL_STEP, : cols * LEVEL_STEP]
            shrunk[:] = cv2.resize(whole, (cols, rows), interpolation=cv2.INTER_AREA)
        # Padding with black would ring into the last pixels through the JPEG blocks.
        below, right = -len(strip) % TILE_PX, -width % TILE_PX
        strip = cv2.copyMakeBorder(strip, 0, below, 0, right, cv2.BORDER_REPLICATE)
        for left in range(0, width, TILE_PX):
            yield strip[:, left : left + TILE_PX]

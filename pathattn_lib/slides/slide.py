"""A slide with a physical scale. Every position is x, y in OpenSlide's level-0 pixels."""

from __future__ import annotations

import hashlib
import math
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import openslide
from numpy.typing import ArrayLike
from PIL import Image

from pathattn_lib.errors import InputError
from pathattn_lib.slides.heatmap import Rect
from pathattn_lib.slides.hilbert import hilbert_order
from pathattn_lib.slides.levels import Level, Read, image_levels, slide_levels
from pathattn_lib.storage import fingerprint

SUFFIXES = (  # for finding slides in a folder; `open_slide` itself goes by a file's content
    *(".svs", ".tif", ".tiff", ".ndpi", ".mrxs", ".scn", ".bif", ".czi", ".dcm", ".svslide"),
    *(".vms", ".vmu", ".avs", ".png", ".jpg", ".jpeg"),
)
PLAUSIBLE_MPP = (0.08, 10.0)  # a 100x objective to a 1x one; printers' dpi fall far outside
MAX_REGION_PX = 2**28  # of one region that is returned
MAX_TILE_PX = 2**14  # along either side
BLOCK_PX = 2**22  # of a level that is read at once
READ_THREADS = min(8, os.cpu_count() or 1)
SAMPLES, SAMPLE_BYTES = 64, 2**14  # what the fingerprint reads of a slide's file


@dataclass(frozen=True, eq=False)
class Slide:
    """Made by `open_slide`. `bounds` is the scanned rectangle: the whole slide, in most formats."""

    path: Path
    size: tuple[int, int]
    mpp: float
    bounds: tuple[int, int, int, int]
    _handle: openslide.OpenSlide | None = field(repr=False)

    def __repr__(self) -> str:
        return f"Slide({self.name!r}, {self.size[0]} x {self.size[1]} px, {self.mpp:.3g} µm/px)"

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def offset(self) -> tuple[int, int]:
        """What to add to a position from a tool that crops to the bounds, as QuPath does."""
        return self.bounds[:2]

    @cached_property
    def fingerprint(self) -> str:
        """A digest of content and scale that survives a move, and is quick on any size."""
        length = self.path.stat().st_size
        with self.path.open("rb") as file:
            if self._handle is None:
                return fingerprint(hashlib.file_digest(file, "sha256").hexdigest(), self.mpp)
            sampled = hashlib.sha256()
            for start in range(0, length, max(SAMPLE_BYTES, length // SAMPLES)):
                file.seek(start)
                sampled.update(file.read(SAMPLE_BYTES))
        # OpenSlide's own hash covers the coarsest level, and formats made of many files.
        coarsest = self._handle.properties.get(openslide.PROPERTY_NAME_QUICKHASH1)
        return fingerprint(sampled.hexdigest(), coarsest, length, self.size, self.mpp)

    def read_region(self, rect: Rect, out_size: tuple[int, int] | None = None) -> np.ndarray:
        """uint8 [height, width, 3] of `rect` at `out_size` (width, height), white off the slide."""
        width, height = out_size or (round(rect[2]), round(rect[3]))
        if min(width, height, *rect[2:]) <= 0 or width * height > MAX_REGION_PX:
            raise InputError(
                f"Cannot read {rect} of {self.name} at {width} x {height} px. A region needs an "
                f"area, and at most {MAX_REGION_PX:,} pixels: pass a smaller out_size."
            )
        region = np.empty((height, width, 3), np.uint8)
        with _reading(self.path):
            level = self._level(min(rect[2] / width, rect[3] / height))
            _fill(region, level.reader(), level.downsample, rect)
        return region

    def thumbnail(self, max_px: int = 1024) -> np.ndarray:
        """The whole slide, with its longer side at most `max_px`."""
        scale = min(1, max_px / max(self.size))
        width, height = (max(1, round(side * scale)) for side in self.size)
        return self.read_region((0, 0, *self.size), (width, height))

    def read_patches(self, coords: ArrayLike, patch_px: int, out_px: int) -> np.ndarray:
        """uint8 [n, out_px, out_px, 3]: squares of side `patch_px` at these top-left corners."""
        if min(patch_px, out_px) < 1:
            raise InputError(f"patch_px and out_px must be positive; got {patch_px}, {out_px}.")
        corners = np.asarray(coords).reshape(-1, 2)
        patches = np.empty((len(corners), out_px, out_px, 3), np.uint8)
        with _reading(self.path), ThreadPoolExecutor(READ_THREADS) as pool:
            level = self._level(patch_px / out_px)

            def read_run(indices: np.ndarray) -> None:
                read = level.reader()
                for index in indices:
                    x, y = corners[index].tolist()
                    _fill(patches[index], read, level.downsample, (x, y, patch_px, patch_px))

            # Each thread takes one compact stretch of the slide, so few tiles are decoded twice.
            list(pool.map(read_run, np.array_split(hilbert_order(corners), READ_THREADS)))
        return patches

    @cached_property
    def _levels(self) -> list[Level]:
        if self._handle is None:
            return image_levels(self.path)
        return slide_levels(self.path, self._handle)

    def _level(self, downsample: float) -> Level:
        """The coarsest level that is fine enough. Scanners' levels are 4.0002 rather than 4."""
        enough = [level for level in self._levels if level.downsample <= downsample * 1.01]
        return enough[-1] if enough else self._levels[0]


def open_slide(path: str | Path, mpp: float | None = None) -> Slide:
    """Open anything that OpenSlide reads, or a plain image. `mpp` overrides the file's µm/px.

    >>> open_slide("core.jpg", mpp=0.23).thumbnail(512).shape
    (512, 512, 3)
    """
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"There is no slide file at {path}. Check the path.")
    if mpp is not None and not 0 < mpp < math.inf:
        raise InputError(f"mpp= must be a positive number of µm per pixel; got {mpp} for {path}.")
    handle, tags = None, {}
    with _reading(path):
        if openslide.OpenSlide.detect_format(path):
            handle = openslide.OpenSlide(path)
            handle.set_cache(_tile_cache())
            size, tags = handle.dimensions, dict(handle.properties)
            # OpenSlide ends the whole process when it cannot allocate a damaged header's tile.
            sides = [int(tags[key]) for key in tags if re.search(r"\]\.tile-(width|height)$", key)]
            if max(sides, default=0) > MAX_TILE_PX:
                raise OSError(f"it claims tiles of {max(sides):,} px, over {MAX_TILE_PX:,}")
        else:
            size = _plain_size(path)
    x, y, width, height = (
        int(tags.get(f"openslide.bounds-{part}", whole))
        for part, whole in zip(("x", "y", "width", "height"), (0, 0, *size), strict=True)
    )
    return Slide(path, size, float(mpp or _tagged_mpp(path, tags)), (x, y, width, height), handle)


def open_image(path: Path) -> Image.Image:
    """Open a plain image of up to 178 million pixels, which is where Pillow refuses."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(path)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path} is too large to hold in memory as a plain image. Convert it to a tiled, "
            f"pyramidal TIFF, as `vips tiffsave --tile --pyramid` does. ({error})"
        ) from error


@cache
def _tile_cache() -> openslide.OpenSlideCache:
    """One cache for all slides, so that a cohort's memory does not grow with its size."""
    return openslide.OpenSlideCache(128 * 2**20)


def _plain_size(path: Path) -> tuple[int, int]:
    with open_image(path) as image:
        if image.mode.startswith(("I", "F")):
            raise InputError(f"{path} is a deep grey image, not a colour slide. Export 8-bit RGB.")
        return image.size


def _tagged_mpp(path: Path, tags: Mapping[str, str]) -> float:
    across, down = (float(tags.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    if not across:
        cause = "does not state its resolution"
    elif not PLAUSIBLE_MPP[0] <= across <= PLAUSIBLE_MPP[1]:
        cause = f"claims {across:.4g} µm per pixel, which no slide scanner gives"
    elif down and not math.isclose(across, down, rel_tol=0.05):
        cause = f"claims pixels that are not square ({across:.4g} x {down:.4g} µm)"
    else:
        return across
    raise InputError(
        f"{path} {cause}. Give the true µm per pixel with mpp= (in a cohort, the mpp column): "
        "about 0.5 for a 20x scan and 0.25 for 40x."
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        openslide.OpenSlideError,
        imagecodecs.Jpeg8Error,
        OSError,
        ValueError,
        SyntaxError,  # Pillow's word for a broken PNG
    ) as error:
        raise InputError(
            f"Cannot read {path} as a slide ({error}). It is damaged or incomplete, or neither an "
            "OpenSlide format nor a plain image. Copy or export it again."
        ) from error


def _fill(out: np.ndarray, read: Read, downsample: float, rect: Rect) -> None:
    """Resample `rect` into `out`, in halves where the level is too large to read at once."""
    x, y, width, height = rect
    rows, cols = out.shape[:2]
    size = (max(1, round(width / downsample)), max(1, round(height / downsample)))
    if math.prod(size) <= BLOCK_PX or rows * cols == 1:
        shrinks = size[0] >= cols
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        out[:] = cv2.resize(read(x, y, *size), (cols, rows), interpolation=method)
    elif rows >= cols:
        cut = height * (rows // 2) / rows
        _fill(out[: rows // 2], read, downsample, (x, y, width, cut))
        _fill(out[rows // 2 :], read, downsample, (x, y + cut, width, height - cut))
    else:
        cut = width * (cols // 2) / cols
        _fill(out[:, : cols // 2], read, downsample, (x, y, cut, height))
        _fill(out[:, cols // 2 :], read, downsample, (x + cut, y, width - cut, height))

"""Masks stored as pictures: one number or one colour per class, at any scale.

A picture seldom says what its numbers mean, and data sets disagree (2 is benign epithelium in one
half of PANDA and cancer in the other). Classes get telling names only where the file settles them.
"""

import json
import math
import re
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from pathattn_lib.errors import InputError
from pathattn_lib.slides.heatmap import Rect
from pathattn_lib.slides.slide import Slide, open_image
from pathattn_lib.storage import check_version

VERSION = 1
PNG_KEY = "pathattn-mask"
MAX_CELLS = 4096  # along either side of a loaded mask
MAX_CLASSES = 255
MAX_TIFF_PX = 2**33  # of the level that is decoded, tile by tile
GLEASON_NAMES = {
    0: "glass",
    1: "stroma",
    2: "benign",
    3: "pattern 3",
    4: "pattern 4",
    5: "pattern 5",
}
# The expert TCGA-PRAD masks of Pizurica et al., in which every colour is a grade of tumour.
TCGA_PRAD_MASK = re.compile(r"TCGA-\w\w-\w{4}-\d\dZ-\d\d-DX\w+\.[\w-]+-labels\.png")

Labelled = tuple[np.ndarray, Rect, dict[int, str], tuple[str, ...] | None]


def read_label_image(path: Path, slide: Slide) -> Labelled:
    """The labels, the rectangle that they cover, their names, and the tumour's names if known."""
    try:
        if path.suffix.lower() in (".tif", ".tiff"):
            pixels, size, palette = _read_tiff(path)
        else:
            with open_image(path) as image:
                image.verify()  # a PNG's checksums, which decoding skips
            with open_image(path) as image:
                if PNG_KEY in image.info:
                    return _read_saved(path, image, slide)
                pixels, size, palette = _read_picture(path, image)
    except InputError:
        raise
    except Exception as error:  # the image libraries have no one error for a damaged file
        raise InputError(
            f"Cannot read {path} as a mask ({error}). It is damaged, or not a PNG or TIFF label "
            "image, GeoJSON or ASAP XML. Export it again."
        ) from error
    labels, names, tumour = _classes(path, pixels, palette)
    return labels, _covered(path, size, slide), names, tumour


def _read_saved(path: Path, image: Image.Image, slide: Slide) -> Labelled:
    header = json.loads(image.info[PNG_KEY])
    check_version(path, header["version"], VERSION)
    x, y, width, height = header["rect"]
    if max((x + width) / slide.size[0], (y + height) / slide.size[1]) > 1.05:
        raise InputError(
            f"{path} covers {header['rect']}, which does not fit {slide}. "
            "Check that it is this slide's mask."
        )
    names = {int(label): name for label, name in header["names"].items()}
    tumour = None if header["tumour"] is None else tuple(header["tumour"])
    return np.array(image), (x, y, width, height), names, tumour


def _read_picture(
    path: Path, image: Image.Image
) -> tuple[np.ndarray, tuple[int, int], np.ndarray | None]:
    if image.format == "JPEG":
        raise _lossy(path)
    palette = np.reshape(image.getpalette() or [], (-1, 3)) if image.mode == "P" else None
    small = image.resize(_grid_size(*image.size), Image.Resampling.NEAREST)
    return np.array(small), image.size, palette


def _read_tiff(path: Path) -> tuple[np.ndarray, tuple[int, int], np.ndarray | None]:
    """Sample the coarsest level that is fine enough, holding one row of tiles at a time."""
    with tifffile.TiffFile(path) as tiff:
        levels = [level.keyframe for level in tiff.series[0].levels]
        fine = [page for page in levels if max(page.imagewidth, page.imagelength) >= MAX_CELLS / 2]
        page = fine[-1] if fine else levels[0]
        size = (page.imagewidth, page.imagelength)
        if page.compression == tifffile.COMPRESSION.JPEG:
            raise _lossy(path)
        if math.prod(size) > MAX_TIFF_PX or tiff.series[0].size != levels[0].size:
            raise InputError(
                f"{path} has the shape {tiff.series[0].shape}. A mask is one plane of at most "
                f"{MAX_TIFF_PX:,} pixels: export one label image, downsampled."
            )
        ends = np.add(page.dataoffsets, page.databytecounts)
        if len(ends) != math.prod(page.chunked) or ends.max() > tiff.filehandle.size:
            raise OSError("the file ends before its pixels do")
        cols, rows = (
            ((np.arange(cells) + 0.5) * side / cells).astype(int)
            for cells, side in zip(_grid_size(*size), size, strict=True)
        )
        pixels = np.zeros((len(rows), len(cols), page.samplesperpixel), page.dtype)
        for tile, (plane, _, top, left, _), shape in page.segments(maxworkers=1, buffersize=2**24):
            if tile is not None:
                down = slice(*np.searchsorted(rows, (top, top + shape[1])))
                across = slice(*np.searchsorted(cols, (left, left + shape[2])))
                picked = tile[0, rows[down] - top][:, cols[across] - left]
                pixels[down, across, plane : plane + shape[3]] = picked
        palette = None if page.colormap is None else page.colormap.T >> 8
    return pixels, size, palette


def _lossy(path: Path) -> InputError:
    return InputError(f"{path} is JPEG-compressed, which blurs labels. Export the mask as a PNG.")


def _grid_size(width: int, height: int) -> tuple[int, int]:
    step = math.ceil(max(width, height) / MAX_CELLS)
    return math.ceil(width / step), math.ceil(height / step)


def _covered(path: Path, size: tuple[int, int], slide: Slide) -> Rect:
    """The whole slide, or its bounds as QuPath exports them: whichever has the picture's shape."""

    def misfit(rect: Rect) -> float:
        return abs(math.log(size[0] / size[1] * rect[3] / rect[2]))

    rect = min((0, 0, *slide.size), slide.bounds, key=misfit)
    if misfit(rect) > 0.005 + 1 / size[0] + 1 / size[1]:  # each side is rounded to a pixel
        raise InputError(
            f"{path} is {size[0]} x {size[1]} px, which is not {slide} at any scale. Check that "
            "it is this slide's mask, and that it was neither cropped nor rotated."
        )
    return rect


def _classes(
    path: Path, pixels: np.ndarray, palette: np.ndarray | None
) -> tuple[np.ndarray, dict[int, str], tuple[str, ...] | None]:
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] in (2, 4):  # what is transparent is unmarked
        colour, opaque = pixels[..., :-1], pixels[..., -1:] > 0
        pixels = colour * opaque if colour.any() or opaque.all() else opaque
    only_red = pixels.shape[2] == 3 and not pixels[..., 1:].any() and pixels.max() <= 5
    coloured = not only_red and bool((pixels != pixels[..., :1]).any())
    if coloured and (pixels.shape[2], pixels.dtype) != (3, np.uint8):
        raise InputError(f"{path} has a channel per class. Export one label image instead.")
    codes = pixels @ np.array([2**16, 2**8, 1], np.int32) if coloured else pixels[..., 0]
    found = np.unique(codes).astype(float)
    whole = ((found >= 0) & (found % 1 == 0) & (coloured | (found < 2**16))).all()
    if len(found) > MAX_CLASSES or not whole:
        raise InputError(
            f"{path} has {len(found):,} distinct values, so it is a picture or a probability map. "
            f"A mask has whole-numbered labels or flat colours, at most {MAX_CLASSES} of them."
        )
    marked = [int(code) for code in found if code]
    if coloured:
        labels = np.searchsorted([0, *marked], codes).astype(np.uint8)
        names = {label: f"#{code:06x}" for label, code in enumerate(marked, 1)}
    else:
        labels = codes.astype(np.uint8 if found[-1] < 256 else np.uint16)
        names = {code: f"label {code}" for code in marked}

    if only_red:  # PANDA. Only 0, 1 and 2 is either Radboud's benign or Karolinska's cancer.
        return labels, names if found[-1] == 2 else dict(GLEASON_NAMES), None
    if palette is not None and palette[:1].any():  # nothing says that 0 is the background
        return labels, {int(code): f"label {code:.0f}" for code in found}, None
    if palette is not None and TCGA_PRAD_MASK.fullmatch(path.name):
        return labels, names, tuple(names.values())
    if found[0] == 0 and len(marked) == 1 and (coloured or marked[0] in (1, 255)):
        return labels, dict.fromkeys(names, "tumour"), None
    return labels, names, None

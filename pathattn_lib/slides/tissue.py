"""Finding H&E tissue by its colour.

Both dyes absorb green, so tissue is whatever has less green than red and blue. The threshold is
fixed, not fitted to the slide: a fitted one cuts an all-tissue slide in two, and a dark pen stroke
pulls it past pale tissue.
"""

import cv2
import numpy as np

from pathattn_lib.slides.heatmap import Heatmap
from pathattn_lib.slides.slide import Slide

CELL_UM = 8
MAX_CELLS = 4096  # along either side
MIN_STAIN = 5  # grey levels of missing green, beyond the glass's own tint
MAX_GLASS_TINT = 10
GAP_UM = 120  # narrower gaps close, which joins the walls of fat cells into a sheet
MAX_LUMEN_UM2 = 1000**2
MIN_PIECE_UM2 = 100**2


def find_tissue(slide: Slide) -> Heatmap:
    """1 on tissue, with its lumina and fat; 0 on glass and pen marks.

    >>> share_of_slide = find_tissue(slide).values.mean()
    """
    cell_px = max(1, CELL_UM / slide.mpp, max(slide.bounds[2:]) / MAX_CELLS)
    cols, rows = (max(1, round(side / cell_px)) for side in slide.bounds[2:])
    cell_um = cell_px * slide.mpp
    red, green, blue = (
        channel.astype(np.int16)
        for channel in cv2.split(slide.read_region(slide.bounds, (cols, rows)))
    )
    ink = _ink(red, green, blue)
    stained = _stained(red, green, blue) & ~ink
    tissue = _closed(stained, round(GAP_UM / cell_um / 2))
    tissue |= _small_parts(~tissue, MAX_LUMEN_UM2 / cell_um**2, enclosed=True)
    tissue &= ~ink
    tissue &= ~_small_parts(tissue, min(MIN_PIECE_UM2 / cell_um**2, tissue.size / 10))
    return Heatmap(tissue, slide.bounds)


def _stained(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    stain = (red + blue) // 2 - green
    # Pure white is padding where nothing was scanned, and says nothing of the glass.
    glass = stain[(green > 190) & (green < 254) & (stain <= MAX_GLASS_TINT)]
    tint = max(0, np.median(glass)) if glass.size > stain.size / 100 else 0
    return stain > tint + MIN_STAIN


def _ink(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> np.ndarray:
    """Colours that neither dye gives, with the fringe that blends them into their surroundings."""
    green_pen = green - red > 20
    blue_pen = (blue - red > 60) & (4 * (red - green) < blue - red - 30)
    red_pen = (red - blue > 100) & (5 * (blue - green) < red - blue)
    black_pen = (np.maximum(red, blue) < 100) & (np.maximum(red, blue) - green < 25)
    pen = (green_pen | blue_pen | red_pen | black_pen).astype(np.uint8)
    # A stroke is wide. Single cells of these colours are nuclei, blood or pigment.
    strokes = cv2.morphologyEx(pen, cv2.MORPH_OPEN, _disc(1))
    return cv2.dilate(strokes, _disc(2)) > 0


def _closed(cells: np.ndarray, radius: int) -> np.ndarray:
    """Padded with glass, or else tissue near the slide's edge would grow out to meet it."""
    padded = np.pad(cells.astype(np.uint8), radius + 1)
    inner = slice(radius + 1, -radius - 1)
    return cv2.morphologyEx(padded, cv2.MORPH_CLOSE, _disc(radius))[inner, inner] > 0


def _small_parts(cells: np.ndarray, max_cells: float, enclosed: bool = False) -> np.ndarray:
    """The connected parts under a size; if `enclosed`, only those clear of the grid's edge."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(cells.astype(np.uint8), connectivity=4)
    small = stats[:, cv2.CC_STAT_AREA] < max_cells
    small[0] = False
    if enclosed:
        small[np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])] = False
    return small[parts]


def _disc(radius: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))

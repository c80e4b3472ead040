"""Patches of a physical size on the tissue."""

import numpy as np

from pathattn_lib.errors import InputError
from pathattn_lib.slides.heatmap import Heatmap
from pathattn_lib.slides.hilbert import hilbert_order as hilbert_order
from pathattn_lib.slides.hilbert import patch_order
from pathattn_lib.slides.slide import Slide
from pathattn_lib.slides.tissue import find_tissue

MIN_TISSUE_SHARE = 0.2  # low, because margins and extension are judged at the tissue's edge
MAX_GRID_CELLS = 20_000_000


def patch_grid(slide: Slide, patch_um: float, order: str = "hilbert") -> tuple[np.ndarray, int]:
    """Top-left corners [n, 2] of the patches on tissue, and their side, in level-0 pixels.

    The grid starts at the slide's origin, so its last row and column may overhang the slide.

    >>> coords, patch_px = patch_grid(slide, patch_um=256)
    """
    patch_px = round(patch_um / slide.mpp)
    width, height = slide.size
    if patch_px < 1 or width * height > MAX_GRID_CELLS * patch_px**2:
        raise InputError(
            f"Patches of {patch_um} µm are too small for {slide}: a patch needs a pixel, and the "
            f"grid may have {MAX_GRID_CELLS:,} cells. patch_um is in micrometres, such as 256."
        )
    cols, rows = -(-width // patch_px), -(-height // patch_px)
    grid = Heatmap(np.zeros((rows, cols), np.float32), (0, 0, cols * patch_px, rows * patch_px))
    most = min(1, width / patch_px) * min(1, height / patch_px)  # a slide smaller than a patch
    on_tissue = find_tissue(slide).on(grid).values >= MIN_TISSUE_SHARE * most
    coords = np.argwhere(on_tissue)[:, ::-1] * patch_px
    return coords[patch_order(coords, order)], patch_px

"""Static figures of one slide, bare or under one layer. Their axes are in level-0 pixels.

Each takes `ax=` to draw into, a `title`, and a `note` that is printed underneath. `rect`, as
(x, y, width, height), shows a crop.
"""

import math

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import BoundaryNorm, ListedColormap
from numpy.typing import ArrayLike

from pathattn_lib.errors import InputError
from pathattn_lib.readings.reading import MAGNIFICATIONS, nearest_magnification
from pathattn_lib.readings.scanpath import Scanpath
from pathattn_lib.slides.heatmap import Heatmap, Rect
from pathattn_lib.slides.masks import Mask
from pathattn_lib.slides.slide import Slide
from pathattn_lib.views import canvas
from pathattn_lib.views.canvas import INK, with_simulated
from pathattn_lib.views.overlays import colour_range, draw_heatmap, draw_mask, legend

ZOOM_COLOURS = plt.colormaps["viridis"](np.linspace(0.1, 0.95, len(MAGNIFICATIONS)))


def plot_slide(
    slide: Slide,
    rect: Rect | None = None,
    *,
    ax: Axes | None = None,
    title: str = "",
    note: str = "",
) -> Axes:
    """The slide, or a crop of it, with a scale bar.

    >>> plot_slide(slide, (20_000, 8_000, 1_000, 1_000), title="One gland")
    """
    return canvas.caption(_base(slide, rect, ax, stained=True), title, note)


def plot_heatmap(
    slide: Slide,
    heatmap: Heatmap,
    rect: Rect | None = None,
    *,
    label: str = "Attention",
    ax: Axes | None = None,
    title: str = "",
    note: str = "",
) -> Axes:
    """A map over the greyed slide. `label` names the colour bar."""
    ax = _base(slide, rect, ax)
    draw_heatmap(ax, heatmap, colour_range(heatmap))
    canvas.colour_bar(ax, ax.images[-1], label)
    return canvas.caption(ax, title, note)


def plot_mask(
    slide: Slide,
    mask: Mask,
    rect: Rect | None = None,
    *,
    ax: Axes | None = None,
    title: str = "",
    note: str = "",
) -> Axes:
    """A mask's regions over the greyed slide, with a legend. Label 0 is left clear."""
    ax = _base(slide, rect, ax)
    legend(ax, draw_mask(ax, mask), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return canvas.caption(ax, title, note)


def plot_scanpath(
    slide: Slide,
    path: Scanpath,
    rect: Rect | None = None,
    *,
    ax: Axes | None = None,
    title: str = "",
    note: str = "",
) -> Axes:
    """A reader's pauses in order. Area is dwell, and colour is magnification."""
    ax = _base(slide, rect, ax)
    points = path.points
    ax.plot(points["x"], points["y"], color=INK, linewidth=0.6, alpha=0.45)
    dots = ax.scatter(
        points["x"],
        points["y"],
        s=12 + 160 * points["dwell_s"] / points["dwell_s"].max(),
        c=_zoom_steps(points["magnification"].to_numpy()),
        cmap=ListedColormap(ZOOM_COLOURS),
        norm=BoundaryNorm(np.arange(len(ZOOM_COLOURS) + 1) - 0.5, len(ZOOM_COLOURS)),
        edgecolors=INK,
        linewidths=0.5,
        zorder=3,
    )
    for word, row in (("start", 0), ("end", -1)) if len(points) > 1 else ():
        place = points["x"].iloc[row], points["y"].iloc[row]
        offset = 7, -11 if row else 6
        ax.annotate(
            word, place, offset, textcoords="offset points", size=8, path_effects=canvas.HALO
        )
    canvas.colour_bar(ax, dots, "Magnification (dot area is dwell)")
    assert dots.colorbar is not None
    dots.colorbar.set_ticks(
        range(len(ZOOM_COLOURS)), labels=[f"{zoom}×" for zoom in MAGNIFICATIONS]
    )
    dots.colorbar.minorticks_off()
    return canvas.caption(ax, title, with_simulated(note, path.simulated))


def plot_patches(
    slide: Slide,
    coords: ArrayLike,
    patch_px: int,
    values: ArrayLike | None = None,
    *,
    rect: Rect | None = None,
    label: str = "",
    ax: Axes | None = None,
    title: str = "",
    note: str = "",
) -> Axes:
    """Patches as outlines, or filled by a value each, such as their place in the bag."""
    corners = np.asarray(coords, dtype=float).reshape(-1, 1, 2)
    if values is not None and np.shape(values) != (len(corners),):
        raise InputError(
            f"There are {len(corners)} patches and {np.size(values)} values. Give one for each."
        )
    ax = _base(slide, rect, ax, stained=values is None)
    squares = corners + patch_px * np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    if values is None:
        width = min(0.6, 15 / math.sqrt(len(corners) + 1))
        ax.add_collection(PolyCollection(squares, facecolors="none", edgecolors=INK, lw=width))
    else:
        filled = PolyCollection(squares, array=np.asarray(values), cmap="viridis", alpha=0.8)
        filled.set(linewidth=0, antialiased=False)
        ax.add_collection(filled)
        canvas.colour_bar(ax, filled, label)
    return canvas.caption(ax, title, note)


def _base(slide: Slide, rect: Rect | None, ax: Axes | None, stained: bool = False) -> Axes:
    rect = rect or (0, 0, *slide.size)
    picture = canvas.slide_picture(slide, rect)
    return canvas.draw_slide(ax, picture if stained else canvas.greyed(picture), rect, slide.mpp)


def _zoom_steps(magnification: np.ndarray) -> np.ndarray:
    return np.searchsorted(MAGNIFICATIONS, nearest_magnification(magnification))

"""Static figures of slides, maps and readings. A slide's axes are in level-0 pixels.

Each takes `ax=` to draw into, a `title`, and a `note` that is printed underneath. `rect`, as
(x, y, width, height), shows a crop.
"""

import math
from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import BoundaryNorm, ListedColormap, Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from pathattn_lib.errors import InputError
from pathattn_lib.readings.reading import LABELS, MAGNIFICATIONS, Reading, nearest_magnification
from pathattn_lib.readings.scanpath import Scanpath, scanpath
from pathattn_lib.reports.findings import TITLES
from pathattn_lib.slides.heatmap import Heatmap, Rect
from pathattn_lib.slides.masks import Mask
from pathattn_lib.slides.slide import Slide
from pathattn_lib.views import canvas
from pathattn_lib.views.canvas import INK, MUTED, RULE
from pathattn_lib.views.colours import FINDING_COLOURS, class_colour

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
    _draw_heatmap(ax, heatmap, _range(heatmap))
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
    _legend(ax, _draw_mask(ax, mask), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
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
    return canvas.caption(ax, title, _with_simulated(note, path.simulated))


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


def plot_timeline(
    reading: Reading, *, ax: Axes | None = None, title: str = "", note: str = ""
) -> Axes:
    """Magnification over time, above a lane for speech and one for each labelled finding."""
    points = scanpath(reading).points
    spans = points[["time_s", "dwell_s"]].to_numpy()
    lanes = {name: spans[points[name].to_numpy() > 0] for name in LABELS}
    lanes["Speech"] = np.array([(s.start_s, s.end_s - s.start_s) for s in reading.utterances])
    lanes = {name: spans for name, spans in lanes.items() if len(spans)}
    if ax is None:
        ax = plt.subplots(figsize=(8.2, 2.6 + 0.25 * len(lanes)), layout="constrained")[1]

    views = reading.viewports
    zoom = np.log2(views["magnification"].to_numpy())
    lowest, highest = min(zoom.min(), 1), max(zoom.max(), math.log2(20))
    ax.step(views["time_s"], zoom, where="post", color=INK, linewidth=1.1)
    ticks = {math.log2(m): f"{m:g}×" for m in (0.5, 1, *MAGNIFICATIONS, 40)}
    ticks = {y: name for y, name in ticks.items() if lowest - 0.2 <= y <= highest + 0.2}
    for lane, (name, spans) in enumerate(lanes.items()):
        y = lowest - 0.9 - 0.65 * lane
        colour = FINDING_COLOURS.get(name, MUTED)
        ax.broken_barh(spans.tolist(), (y - 0.2, 0.4), color=colour, linewidth=0)
        ticks[y] = TITLES.get(name, name)
    ax.set_yticks(list(ticks), list(ticks.values()))
    ax.set_xlabel("Time (s)" if reading.timed else "View, in order (the log has no times)", size=9)
    ax.margins(x=0.01)
    ax.grid(axis="y", color=RULE, linewidth=0.5)
    ax.set_axisbelow(True)
    ax.tick_params(labelsize=8, color=RULE)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(RULE)
    return canvas.caption(ax, title, _with_simulated(note, reading.simulated))


def plot_comparison(
    slide: Slide,
    maps: Mapping[str, Heatmap | Mask],
    reports: Mapping[str, str] | None = None,
    *,
    rect: Rect | None = None,
    label: str = "Attention",
    title: str = "",
    note: str = "",
) -> Figure:
    """Maps of one slide side by side on one colour scale, each over the report of the same title.

    A report whose title names no map goes under a panel of the plain slide.

    >>> plot_comparison(slide, {"Readers": human, "Model": report.support}, {"Model": report.text})
    """
    reports = reports or {}
    names = [*(name for name in reports if name not in maps), *maps]
    if not names:
        raise InputError("There is nothing to compare. Give at least one map.")
    rect = rect or (0, 0, *slide.size)
    most = 1 if rect[2] > 4 * rect[3] else 4 if len(names) > 6 else 3
    rows = math.ceil(len(names) / most)
    columns = math.ceil(len(names) / rows)
    width, height = canvas.panel_inches(rect, min(9.6 / columns, 7), 3.6)
    width = max(width, 1.8)
    texts = {name: canvas.wrapped(text, width, 8) for name, text in reports.items()}
    lines = max((text.count("\n") + 2 for text in texts.values()), default=0)
    size = columns * width + 1.1, rows * (height + 0.4 + 0.13 * lines) + 0.3 * bool(title) + 0.35
    figure = plt.figure(figsize=size, layout="compressed")

    picture = canvas.slide_picture(slide, rect, canvas.PICTURE_PX // min(columns, 2))
    grey = canvas.greyed(picture)
    scale = _range(*(layer for layer in maps.values() if isinstance(layer, Heatmap)))
    for place, name in enumerate(names, start=1):
        layer = maps.get(name)
        ax = figure.add_subplot(rows, columns, place)
        canvas.draw_slide(ax, picture if layer is None else grey, rect, slide.mpp)
        if isinstance(layer, Heatmap):
            _draw_heatmap(ax, layer, scale)
        elif layer is not None:
            below = {"loc": "upper left", "bbox_to_anchor": (0, 0), "ncols": int(width / 0.8)}
            placing = {"loc": "upper right"} if name in texts else below
            _legend(ax, _draw_mask(ax, layer), edgecolor="none", columnspacing=0.8, **placing)
        ax.set_title(canvas.wrapped(name, width, 10), loc="left", size=10, parse_math=False)
        if name in texts:
            ax.set_xlabel(texts[name], loc="left", size=8, color=INK, parse_math=False)
    if any(isinstance(layer, Heatmap) for layer in maps.values()):
        canvas.colour_bar(figure.axes, plt.cm.ScalarMappable(scale, canvas.HEAT), label)
    left = {"x": 0.01, "ha": "left", "parse_math": False}
    if title:
        figure.suptitle(title, size=12, color=INK, **left)
    if note:
        figure.supxlabel(canvas.wrapped(note, size[0], 8), size=8, color=MUTED, **left)
    return figure


def _base(slide: Slide, rect: Rect | None, ax: Axes | None, stained: bool = False) -> Axes:
    rect = rect or (0, 0, *slide.size)
    picture = canvas.slide_picture(slide, rect)
    return canvas.draw_slide(ax, picture if stained else canvas.greyed(picture), rect, slide.mpp)


def _range(*heatmaps: Heatmap) -> Normalize:
    ends = [float(end(heatmap.values)) for heatmap in heatmaps for end in (np.nanmin, np.nanmax)]
    low, high = min([0, *ends]), max([0, *ends])
    return Normalize(low, high if high > low else 1)


def _draw_heatmap(ax: Axes, heatmap: Heatmap, scale: Normalize) -> None:
    ax.imshow(
        heatmap.values,
        extent=canvas.extent(heatmap.rect),
        cmap=canvas.HEAT,
        norm=scale,
        interpolation="bilinear",
        interpolation_stage="data",
    )


def _draw_mask(ax: Axes, mask: Mask) -> list[Patch]:
    """Draw the regions, and return the legend's entries."""
    labels = np.unique(mask.labels)
    colours = to_rgba_array([class_colour(label) for label in labels.tolist()], 0.6)
    colours[labels == 0] = 0
    ax.imshow(
        np.searchsorted(labels, mask.labels).astype(np.uint16),
        extent=canvas.extent(mask.rect),
        cmap=ListedColormap(colours),
        norm=Normalize(-0.5, len(labels) - 0.5),
        interpolation="nearest",
        interpolation_stage="data",
    )
    names = [str(mask.names.get(label, label)) for label in labels.tolist()]
    return [
        Patch(facecolor=colour, label=TITLES.get(name, name))
        for label, colour, name in zip(labels, colours, names, strict=True)
        if label
    ]


def _legend(ax: Axes, entries: list[Patch], **placing: Any) -> None:
    if entries:
        legend = ax.legend(
            handles=entries, fontsize=8, handlelength=1, handletextpad=0.4, **placing
        )
        plt.setp(legend.get_texts(), parse_math=False)


def _zoom_steps(magnification: np.ndarray) -> np.ndarray:
    return np.searchsorted(MAGNIFICATIONS, nearest_magnification(magnification))


def _with_simulated(note: str, simulated: bool) -> str:
    said = "simulated" in note.lower()
    return f"Simulated reader. {note}".strip() if simulated and not said else note

"""A static figure of several maps of one slide, side by side."""

import math
from collections.abc import Mapping

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from pathattn_lib.errors import InputError
from pathattn_lib.slides.heatmap import Heatmap, Rect
from pathattn_lib.slides.masks import Mask
from pathattn_lib.slides.slide import Slide
from pathattn_lib.views import canvas
from pathattn_lib.views.canvas import INK, MUTED
from pathattn_lib.views.overlays import colour_range, draw_heatmap, draw_mask, legend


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
    scale = colour_range(*(layer for layer in maps.values() if isinstance(layer, Heatmap)))
    for place, name in enumerate(names, start=1):
        layer = maps.get(name)
        ax = figure.add_subplot(rows, columns, place)
        canvas.draw_slide(ax, picture if layer is None else grey, rect, slide.mpp)
        if isinstance(layer, Heatmap):
            draw_heatmap(ax, layer, scale)
        elif layer is not None:
            below = {"loc": "upper left", "bbox_to_anchor": (0, 0), "ncols": int(width / 0.8)}
            placing = {"loc": "upper right"} if name in texts else below
            legend(ax, draw_mask(ax, layer), edgecolor="none", columnspacing=0.8, **placing)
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

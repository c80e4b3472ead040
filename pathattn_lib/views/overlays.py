"""Maps and masks drawn over a figure's slide."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.patches import Patch

from pathattn_lib.reports.findings import TITLES
from pathattn_lib.slides.heatmap import Heatmap
from pathattn_lib.slides.masks import Mask
from pathattn_lib.views import canvas
from pathattn_lib.views.colours import class_colour


def colour_range(*heatmaps: Heatmap) -> Normalize:
    ends = [float(end(heatmap.values)) for heatmap in heatmaps for end in (np.nanmin, np.nanmax)]
    low, high = min([0, *ends]), max([0, *ends])
    return Normalize(low, high if high > low else 1)


def draw_heatmap(ax: Axes, heatmap: Heatmap, scale: Normalize) -> None:
    ax.imshow(
        heatmap.values,
        extent=canvas.extent(heatmap.rect),
        cmap=canvas.HEAT,
        norm=scale,
        interpolation="bilinear",
        interpolation_stage="data",
    )


def draw_mask(ax: Axes, mask: Mask) -> list[Patch]:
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


def legend(ax: Axes, entries: list[Patch], **placing: Any) -> None:
    if entries:
        legend = ax.legend(
            handles=entries, fontsize=8, handlelength=1, handletextpad=0.4, **placing
        )
        plt.setp(legend.get_texts(), parse_math=False)

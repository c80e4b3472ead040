"""What the static figures share: the slide in level-0 coordinates, a scale bar, colours, a note.

Only a screen-sized picture of the slide is read, and maps are drawn as their own small grids.
"""

import math
import textwrap

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.patheffects import withStroke
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from pathattn_lib.errors import InputError
from pathattn_lib.slides.heatmap import Rect
from pathattn_lib.slides.slide import Slide

INK, MUTED, RULE = "#22262b", "#667079", "#d5d9de"
HALO = [withStroke(linewidth=2.5, foreground="white")]
PICTURE_PX = 1000
# Viridis, fading out towards 0 so that unattended tissue stays visible.
_STEPS = np.linspace(0, 1, 256)
HEAT = ListedColormap(
    np.column_stack([plt.colormaps["viridis"](_STEPS)[:, :3], 0.8 * np.minimum(_STEPS / 0.3, 1)])
)


def slide_picture(slide: Slide, rect: Rect, longest_px: int = PICTURE_PX) -> np.ndarray:
    if min(rect[2:]) <= 0:
        raise InputError(f"rect={rect} is empty. Give (x, y, width, height) in level-0 pixels.")
    shrink = min(longest_px / max(rect[2:]), 1)
    width, height = (max(round(side * shrink), 1) for side in rect[2:])
    return slide.read_region(rect, out_size=(width, height))


def greyed(picture: np.ndarray) -> np.ndarray:
    """The tissue without its stain, so that a colour over it means one thing only."""
    grey = 255 - 0.7 * (255 - picture @ np.array([0.299, 0.587, 0.114], np.float32))
    return np.repeat(grey.round().astype(np.uint8)[..., None], 3, axis=2)


def extent(rect: Rect) -> tuple[float, float, float, float]:
    x, y, width, height = rect
    return x, x + width, y + height, y


def panel_inches(rect: Rect, width: float, height: float) -> tuple[float, float]:
    """The largest panel of the rectangle's shape that fits."""
    scale = min(width / rect[2], height / rect[3])
    return rect[2] * scale, rect[3] * scale


def draw_slide(ax: Axes | None, picture: np.ndarray, rect: Rect, mpp: float) -> Axes:
    """Draw the picture with its scale bar, and fix the view so that overlays cannot move it."""
    if ax is None:
        width, height = panel_inches(rect, 7.0, 4.6)
        size = max(width, 2.5) + 1.2, max(height, 1.2) + 0.8
        ax = plt.subplots(figsize=size, layout="compressed")[1]
    ax.imshow(picture, extent=extent(rect))
    ax.set(xticks=[], yticks=[], autoscale_on=False)
    ax.spines[:].set_color(RULE)

    reach_um = rect[2] * mpp / 4
    power = 10 ** math.floor(math.log10(reach_um))
    length_um = max(step * power for step in (1, 2, 5) if step * power <= reach_um)
    bar = AnchoredSizeBar(
        ax.transData,
        length_um / mpp,
        f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm",
        "lower left",
        pad=0.35,
        borderpad=0.4,
        sep=2,
        color=INK,
        fill_bar=False,
        label_top=True,
        fontproperties={"size": 8},
    )
    bar.size_bar.get_children()[0].set_linewidth(2)
    bar.patch.set(alpha=0.8, linewidth=0)
    ax.add_artist(bar)
    return ax


def colour_bar(ax: Axes | list[Axes], colours: ScalarMappable, label: str) -> None:
    axes = ax if isinstance(ax, list) else [ax]
    shrink = min(1, 3 / len(axes))
    bar = axes[0].figure.colorbar(colours, ax=ax, fraction=0.04, pad=0.02, aspect=22, shrink=shrink)
    bar.set_label(label, size=9, color=INK, parse_math=False)
    bar.ax.tick_params(labelsize=8, color=MUTED, labelcolor=INK)
    bar.ax.spines[:].set_color(RULE)


def caption(ax: Axes, title: str, note: str) -> Axes:
    """A title above, and a note below, such as that the tissue is drawn."""
    width = ax.get_position().width * ax.figure.bbox.width / ax.figure.dpi
    if title:
        ax.set_title(wrapped(title, width, 11), loc="left", size=11, color=INK, parse_math=False)
    if note:
        ax.annotate(
            wrapped(note, width, 8),
            (0, 0),
            xycoords=("axes fraction", ax.xaxis.label if ax.get_xlabel() else "axes fraction"),
            xytext=(0, -5),
            textcoords="offset points",
            va="top",
            size=8,
            color=MUTED,
            parse_math=False,
        )
    return ax


def wrapped(text: str, inches: float, font_size: float) -> str:
    columns = max(int(inches * 125 / font_size), 24)
    return textwrap.fill(text, columns, max_lines=12, placeholder=" …")


def with_simulated(note: str, simulated: bool) -> str:
    said = "simulated" in note.lower()
    return f"Simulated reader. {note}".strip() if simulated and not said else note

"""A static figure of one reading against time."""

import math

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from pathattn_lib.readings.reading import LABELS, MAGNIFICATIONS, Reading
from pathattn_lib.readings.scanpath import scanpath
from pathattn_lib.reports.findings import TITLES
from pathattn_lib.views import canvas
from pathattn_lib.views.canvas import INK, MUTED, RULE, with_simulated
from pathattn_lib.views.colours import FINDING_COLOURS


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
    return canvas.caption(ax, title, with_simulated(note, reading.simulated))

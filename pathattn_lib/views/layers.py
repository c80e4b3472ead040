"""What the viewer lays over a slide. A layer is computed only when a browser first shows it.

Maps and masks travel as small deflated 8-bit grids, which the browser colours.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Protocol

import cv2
import numpy as np

from pathattn_lib.errors import InputError
from pathattn_lib.readings.reading import LABELS, MAGNIFICATIONS, Reading
from pathattn_lib.readings.saliency import saliency
from pathattn_lib.readings.scanpath import Scanpath, scanpath
from pathattn_lib.reports.findings import TITLES
from pathattn_lib.slides.heatmap import Heatmap, Rect
from pathattn_lib.slides.masks import Mask
from pathattn_lib.slides.slide import Slide
from pathattn_lib.views.colours import FINDING_COLOURS, UNLABELLED, class_colour

MAX_GRID_PX = 4096
MAX_CLASSES = 255

Reply = tuple[dict[str, Any], list[bytes]]
"""What goes to the browser: JSON fields, and binary buffers."""


class Supported(Protocol):
    """A text and the attention behind it: a generated report, or one of its sentences."""

    @property
    def text(self) -> str: ...
    @property
    def support(self) -> Heatmap | None: ...


class Report(Supported, Protocol):
    @property
    def sentences(self) -> Sequence[Supported]: ...


@dataclass(frozen=True)
class Layer:
    """`load` takes the index of one option from each of `choices`, which become menus."""

    kind: str
    name: str
    load: Callable[..., Reply]
    choices: dict[str, list[str]] = field(default_factory=dict)
    sentences: list[str] | None = None

    def describe(self) -> dict[str, Any]:
        choices = [{"label": label, "options": options} for label, options in self.choices.items()]
        return {
            "kind": self.kind,
            "name": self.name,
            "choices": choices,
            "sentences": self.sentences,
        }


def heatmap_layer(heatmap: Heatmap, name: str) -> Layer:
    require(heatmap, Heatmap, name)
    return Layer("heatmap", name, lambda: _heat(heatmap))


def mask_layer(mask: Mask, name: str) -> Layer:
    require(mask, Mask, name)
    return Layer("mask", name, lambda: _classes(mask))


def scanpath_layer(path: Scanpath, name: str) -> Layer:
    require(path, Scanpath, name)
    return Layer("scanpath", name, lambda: _pauses(path))


def report_layer(report: Report, name: str) -> Layer:
    """A heatmap whose first option is the whole report; plain text if there is no support."""
    parts = [report, *(report.sentences or [report])]
    texts = [part.text for part in parts]

    def load(index: int) -> Reply:
        fields, buffers = _heat(parts[index].support)
        return fields | {"name": f"{name}, sentence {index}" if index else name}, buffers

    kind = "text" if report.support is None else "heatmap"
    return Layer(kind, name, load, {"sentence": texts}, sentences=texts[1:])


def reading_layers(readings: Sequence[Reading], slide: Slide, name: str) -> list[Layer]:
    """The readers' map, by reader, finding and magnification, and their scanpaths."""
    for reading in readings:
        require(reading, Reading, name)
    titles = _told_apart([reader_title(reading) for reading in readings])
    groups = {"All readers": list(range(len(readings)))} if len(readings) > 1 else {}
    for expertise in sorted({reading.expertise for reading in readings} - {""}):
        members = [i for i, reading in enumerate(readings) if reading.expertise == expertise]
        if 1 < len(members) < len(readings):
            groups[f"Every {expertise}"] = members
    groups |= {title: [index] for index, title in enumerate(titles)}
    topics = {"All findings": (True, None), "Everything viewed": (False, None)}
    findings = {TITLES[finding]: (True, finding) for finding in LABELS}
    scales = {"Every zoom": None} | {f"{scale}×": scale for scale in MAGNIFICATIONS}

    @cache
    def path_of(index: int, labelled: bool) -> Scanpath:
        return scanpath(readings[index], labelled=labelled)

    def load_map(group: int, topic: int, scale: int) -> Reply:
        labelled, finding = [*topics.values(), *findings.values()][topic]
        paths = [path_of(index, labelled) for index in [*groups.values()][group]]
        return _heat(saliency(paths, slide, finding, magnification=[*scales.values()][scale]))

    def load_path(index: int) -> Reply:
        fields, buffers = _pauses(path_of(index, True))
        return fields | {"name": titles[index]}, buffers

    menus = {"reader": [*groups], "finding": [*topics, *findings], "magnification": [*scales]}
    return [
        Layer("heatmap", name, load_map, menus),
        Layer("scanpath", name, load_path, {"reader": titles}),
    ]


def reader_title(reading: Reading) -> str:
    words = ["simulated" if reading.simulated else "", reading.expertise]
    traits = ", ".join(word for word in words if word not in reading.reader)
    return (reading.reader or "Unnamed reader") + (f" ({traits})" if traits else "")


def finding_legend(findings: Sequence[str]) -> list[dict[str, str]]:
    return [
        {"finding": finding, "name": TITLES[finding], "colour": FINDING_COLOURS[finding]}
        for finding in findings
    ]


def require(value: object, kind: type, name: str) -> None:
    """Layers and replays load late, so a wrong argument is refused in its own cell."""
    if not isinstance(value, kind):
        raise InputError(f"{name!r} needs a {kind.__name__}, not {type(value).__name__}.")


def _told_apart(titles: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    numbered = []
    for title in titles:
        seen[title] += 1
        numbered.append(title if seen[title] == 1 else f"{title}, reading {seen[title]}")
    return numbered


def _heat(heatmap: Heatmap | None) -> Reply:
    """Values from 0 to the peak become 0 to 255. Negative and missing values stay clear."""
    if heatmap is None:
        heatmap = Heatmap(np.zeros((1, 1)), (0, 0, 1, 1))
    values = np.nan_to_num(heatmap.values, posinf=0).clip(min=0)
    values = _within_limit(values, cv2.INTER_AREA)
    peak = values.max()
    grid = np.rint(values / (peak or 1) * 255).astype(np.uint8)
    return _grid(grid, heatmap.rect)


def _classes(mask: Mask) -> Reply:
    labels = _within_limit(mask.labels.astype(np.int32), cv2.INTER_NEAREST_EXACT)
    present = [label for label in np.unique(labels).tolist() if label][:MAX_CLASSES]
    grid = np.zeros(labels.shape, np.uint8)
    for index, label in enumerate(present, start=1):
        grid[labels == label] = index
    names = {label: mask.names.get(label, str(label)) for label in present}
    classes = [
        {"name": TITLES.get(name, name), "colour": class_colour(label)}
        for label, name in names.items()
    ]
    return _grid(grid, mask.rect, classes=classes)


def _pauses(path: Scanpath) -> Reply:
    """Each pause in the colour of its strongest label, the rarer finding winning a tie."""
    names = LABELS[::-1]
    labels = path.points[list(names)].to_numpy()
    strongest = [names[row.argmax()] if row.any() else None for row in labels]
    colours = [FINDING_COLOURS[finding] if finding else UNLABELLED for finding in strongest]
    points = path.points[["x", "y", "dwell_s"]].assign(colour=colours).to_dict("records")
    classes = finding_legend([finding for finding in LABELS if finding in strongest])
    classes.append({"name": "Pause, sized by dwell", "colour": UNLABELLED})
    return {"points": points, "classes": classes, "empty": not points}, []


def _within_limit(grid: np.ndarray, interpolation: int) -> np.ndarray:
    rows, columns = grid.shape
    size = min(columns, MAX_GRID_PX), min(rows, MAX_GRID_PX)
    return cv2.resize(grid, size, interpolation=interpolation)


def _grid(grid: np.ndarray, rect: Rect, **more: Any) -> Reply:
    rows, columns = grid.shape
    place = {"rect": np.asarray(rect).tolist(), "rows": rows, "columns": columns}
    return place | {"empty": not grid.any(), **more}, [zlib.compress(grid.tobytes(), 1)]

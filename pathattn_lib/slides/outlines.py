"""Masks stored as outlines: GeoJSON as QuPath writes it, and ASAP's XML."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np

from pathattn_lib.errors import InputError
from pathattn_lib.slides.heatmap import Rect
from pathattn_lib.slides.label_images import MAX_CELLS
from pathattn_lib.slides.slide import Slide

MAX_FILE_BYTES = 200 * 2**20
MAX_CLASSES = 2**16 - 1
UNCLASSIFIED = "unclassified"
WITHOUT_AREA = {"Point", "MultiPoint", "LineString", "MultiLineString"}
ASAP_WITHOUT_AREA = {"dot", "pointset", "measurement"}

Outline = tuple[str, list[np.ndarray]]
"""A class, and its rings [points, 2]: the outer one, then the holes. A point or line has none."""


def read_outlines(path: Path, slide: Slide) -> tuple[np.ndarray, Rect, dict[int, str]]:
    """The outlines painted on a grid over the slide: its labels, rectangle and class names."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB for annotations. Export the "
            "regions without cell detections, or a label image."
        )
    try:
        outlines = list(OUTLINE_READERS[path.suffix.lower()](path.read_bytes(), slide))
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
        ElementTree.ParseError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"Cannot read {path} as GeoJSON or ASAP annotations ({cause}). It is damaged or in "
            "another format. Export it again."
        ) from error
    regions = [(name, rings) for name, rings in outlines if rings]
    if outlines and not regions:
        raise InputError(f"{path} holds only points and lines. A mask needs closed regions.")
    for name, rings in regions:
        _check_fit(path, name, rings, slide)
    labels_of = {name: label for label, name in enumerate(sorted(dict(regions)), 1)}
    if len(labels_of) > MAX_CLASSES:
        raise InputError(f"{path} has over {MAX_CLASSES:,} classes. Classify its regions.")

    cell_px = math.ceil(max(slide.size) / MAX_CELLS)
    cols, rows = (math.ceil(side / cell_px) for side in slide.size)
    labels = np.zeros((rows, cols), np.uint8 if len(labels_of) < 256 else np.uint16)
    # Largest first, so that a region drawn inside another one stays.
    regions.sort(key=lambda region: -cv2.contourArea(region[1][0].astype(np.float32)))
    for name, rings in regions:
        _paint(labels, [ring / cell_px - 0.5 for ring in rings], labels_of[name])
    names = {label: name for name, label in labels_of.items()}
    return labels, (0, 0, cols * cell_px, rows * cell_px), names


def _paint(labels: np.ndarray, rings: list[np.ndarray], label: int) -> None:
    """Label the cells whose centres, at whole numbers, lie inside the rings.

    Drawing libraries also paint the outline itself, which makes a small focus a fifth larger.
    """
    start = np.concatenate(rings)
    end = np.concatenate([np.concatenate([ring[1:], ring[:1]]) for ring in rings])
    limits = labels.shape[::-1]
    left, top = np.ceil(start.min(axis=0)).clip(0, limits).astype(int)
    right, bottom = np.ceil(start.max(axis=0)).clip(0, limits).astype(int)
    # Every crossing of an edge with a row flips inside and outside from there to the right.
    first, last = np.sort(np.ceil([start[:, 1], end[:, 1]]).clip(top, bottom).astype(int), axis=0)
    edge = np.repeat(np.arange(len(start)), last - first)
    row = np.arange(len(edge)) + (last - (last - first).cumsum())[edge]
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    col = np.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0)).clip(left, right).astype(int)
    flips = np.zeros((bottom - top, right - left + 1), bool)
    np.logical_xor.at(flips, (row - top, col - left), True)
    labels[top:bottom, left:right][np.logical_xor.accumulate(flips, axis=1)[:, :-1]] = label


def _check_fit(path: Path, name: str, rings: list[np.ndarray], slide: Slide) -> None:
    """A freehand outline may stray over the edge; one that is off the slide is another slide's."""
    points = np.concatenate(rings)
    low, high = points.min(axis=0) / slide.size, points.max(axis=0) / slide.size
    if not (low.max() < 1 and high.min() > 0 and low.min() > -0.25 and high.max() < 1.25):
        x, y = points[np.abs(points).sum(axis=1).argmax()]
        raise InputError(
            f"{path} has a region '{name}' that reaches ({x:.0f}, {y:.0f}), outside {slide}. "
            "Check that it is this slide's file, in full-resolution pixels."
        )


def _ring(points: Any, offset: tuple[int, int] = (0, 0)) -> np.ndarray:
    ring = np.array(points, dtype=float)
    if ring.ndim != 2 or ring.shape[1] < 2 or not np.isfinite(ring).all():
        raise ValueError("an outline is not a list of x, y positions")
    return ring[:, :2] + offset


def _geojson(data: bytes, slide: Slide) -> Iterator[Outline]:
    """A collection, a list of features, one feature or a bare geometry."""
    document = json.loads(data)
    if isinstance(document, dict):
        document = document["features"] if document["type"] == "FeatureCollection" else [document]
    # Cells and tiles that QuPath detected inside the drawn regions are not part of the mask.
    drawn = [item for item in document if _properties(item).get("objectType") == "annotation"]
    for item in drawn or document:
        geometry = item["geometry"] if item["type"] == "Feature" else item
        for rings in _polygons(geometry):
            yield _class_name(_properties(item)), [_ring(ring, slide.offset) for ring in rings]


def _properties(feature: dict[str, Any]) -> dict[str, Any]:
    return feature.get("properties") or {}


def _class_name(properties: dict[str, Any]) -> str:
    given = properties.get("classification") or {}
    if isinstance(given, dict):
        given = given.get("name") or ": ".join(given.get("names", ()))
    return str(given or properties.get("name") or UNCLASSIFIED)


def _polygons(geometry: dict[str, Any] | None) -> list[list[Any]]:
    if geometry is None or geometry["type"] in WITHOUT_AREA:
        return [[]]
    if geometry["type"] == "GeometryCollection":
        return [rings for part in geometry["geometries"] for rings in _polygons(part)]
    if geometry["type"] == "MultiPolygon":
        return geometry["coordinates"]
    if geometry["type"] == "Polygon":
        return [geometry["coordinates"]]
    raise ValueError(f"{geometry['type']!r} is not a GeoJSON geometry")


def _asap(data: bytes, slide: Slide) -> Iterator[Outline]:
    """ASAP works in OpenSlide's own frame, so the slide's bounds offset does not apply."""
    root = ElementTree.fromstring(data)
    if root.tag != "ASAP_Annotations":
        raise ValueError(f"it starts with <{root.tag}>, not <ASAP_Annotations>")
    for annotation in root.iter("Annotation"):
        group = annotation.attrib["PartOfGroup"]
        corners = sorted(annotation.iter("Coordinate"), key=lambda c: int(c.attrib["Order"]))
        # ASAP writes numbers in the computer's locale, so some have a decimal comma.
        points = [[corner.attrib[axis].replace(",", ".") for axis in "XY"] for corner in corners]
        closed = annotation.attrib["Type"].lower() not in ASAP_WITHOUT_AREA and len(points) > 2
        yield UNCLASSIFIED if group == "None" else group, [_ring(points)] if closed else []


OUTLINE_READERS = {".geojson": _geojson, ".json": _geojson, ".xml": _asap}

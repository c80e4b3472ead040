"""Viewer logs that are tables: QuPath's view tracker, and any CSV or Excel sheet.

A heading that states its meaning ("time_ms", "left", "downsample") is believed. One that does
not ("time", "zoom") is read only if its values leave a single meaning, and refused otherwise.
"""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.readings.clocks import clock_seconds, opening_rows
from pathattn_lib.readings.columns import OWNERS, list_headings, numbers, read_columns
from pathattn_lib.readings.reading import COLUMNS, WINDOW_PX
from pathattn_lib.readings.sources import Log, viewport_table
from pathattn_lib.slides.slide import Slide

_OBJECTIVES = (0.5, 0.625, 1, 1.25, 2, 2.5, 4, 5, 10, 20, 40, 60, 63, 80, 100)
_ZOOMS = ("magnification", "downsample", "um_per_px", "scale", "zoom")
_UM_PER_UNIT = {"_um": 1.0, "_mm": 1000.0}


def read_log_table(path: Path, columns: Mapping[str, str]) -> list[Log]:
    """Every opening of a slide in a table; `columns` gives the heading for a meaning."""
    frame = read_columns(path, columns)
    if frame.empty:
        return []
    stamped = frame.attrs["headings"].get("time", "").casefold() == "timestamp"
    qupath = stamped and {"x", "y", "width", "height", "canvas_width"} <= set(frame)
    clock = _first(frame, ("time_s", "time_ms", "time"), path)
    time_s, dated = clock_seconds(frame, clock, path, milliseconds=qupath)
    names = [_first(frame, _positions(*axis), path) for axis in (("x", "left"), ("y", "top"))]
    _name_window(frame)
    sides = [_with_unit(frame, side) for side in ("width", "height")]
    corner = qupath or _is_corner(frame, names, sides, path)
    zoom, zooms = _zoom(frame, sides[0], path)
    lengths = {name: numbers(frame, name, path) for name in (*names, *filter(None, sides))}
    canvas = [
        numbers(frame, name, path) if name in frame else None
        for name in ("canvas_width", "canvas_height")
    ]
    if all(name[-3:] not in _UM_PER_UNIT and np.abs(lengths[name]).max() < 3 for name in names):
        raise InputError(
            f"{path}: the positions are all below 3, so they seem to be fractions of the slide. "
            "Multiply them to full-resolution pixels (OpenSeadragon's x and y by the width)."
        )

    def place(rows: np.ndarray, slide: Slide) -> pd.DataFrame:
        def px(name: str) -> np.ndarray:
            return lengths[name][rows] * _UM_PER_UNIT.get(name[-3:], slide.mpp) / slide.mpp

        if zoom == "width":
            downsample = px(sides[0]) / (WINDOW_PX[0] if canvas[0] is None else canvas[0][rows])
        else:
            downsample = {
                "magnification": 10 / (zooms[rows] * slide.mpp),
                "downsample": zooms[rows],
                "um_per_px": zooms[rows] / slide.mpp,
                "scale": 1 / zooms[rows],
            }[zoom]
        if all(sides):
            size = np.column_stack([px(side) for side in sides])
        else:
            size = downsample[:, None] * WINDOW_PX
        centre = np.column_stack([px(name) for name in names])
        if corner:
            centre += size / 2
        if qupath:
            centre += slide.offset
        if canvas[0] is not None and canvas[1] is not None:  # a rotated view's size is its bounds
            window = np.column_stack([canvas[0][rows], canvas[1][rows]])
        else:
            window = size / downsample[:, None]
        start = time_s[rows[0]] if dated else 0
        return viewport_table(slide, time_s[rows] - start, centre, downsample, window)

    who = frame.reindex(columns=list(OWNERS), fill_value="")
    _refuse_blank_owners(who, path)
    return [
        Log(partial(place, rows), *who.iloc[rows[0], :3])
        for group in who.groupby(["slide", "reader", "session"], sort=False).indices.values()
        for rows in opening_rows(group, time_s, dated, frame.index, path)
    ]


def refuse_fused_rows(path: Path, head: str) -> None:
    """QuPath's Export button (0.4 to 0.7) writes no line breaks, which fuses numbers."""
    header, _, rest = head.strip().replace("\r", "\n").partition("\n")
    if header.startswith("Timestamp") and "Canvas height" in header and "\n" not in rest.strip():
        headings = re.findall(r"[A-Z][^\t,;]*", header[:300])[:20]
        if re.search(r"\d", header) or rest.count("\t") > len(headings):
            raise InputError(
                f"{path} has all its rows on one line, as QuPath's Export button writes them, "
                "and cannot be split safely. Use the file that QuPath saves by itself: "
                "<project>/data/<entry>/recordings/<name>.tsv."
            )


def _positions(axis: str, corner: str) -> tuple[str, ...]:
    names = (f"centre_{axis}", corner, axis)
    return tuple(name + unit for name in names for unit in ("", *_UM_PER_UNIT))


def _with_unit(frame: pd.DataFrame, name: str) -> str:
    return next((name + unit for unit in ("", *_UM_PER_UNIT) if name + unit in frame), "")


def _first(frame: pd.DataFrame, names: tuple[str, ...], path: Path) -> str:
    for name in (*frame.attrs["given"], *names):
        if name in names and name in frame:
            return name
    raise InputError(
        f"{path} is not a viewer log that can be read: it has no column {names[0]!r}. "
        f"{list_headings(frame)} Rename the right one, or pass "
        f"columns={{{names[0]!r}: 'its heading'}}."
    )


def _name_window(frame: pd.DataFrame) -> None:
    """A size that stays the same while the zoom changes is the window's, in screen pixels."""
    zoom = next((name for name in _ZOOMS if name in frame), None)
    sized = {"width", "height"} <= set(frame) and "canvas_width" not in frame
    if zoom and sized and frame["width"].nunique() == 1 < frame[zoom].nunique():
        frame["canvas_width"], frame["canvas_height"] = frame.pop("width"), frame.pop("height")


def _is_corner(frame: pd.DataFrame, names: list[str], sides: list[str], path: Path) -> bool:
    """Plain x and y are the centre where no size is given, and in our own column layout."""
    kinds = [name.split("_")[0] for name in names]
    if kinds == ["left", "top"] and all(sides):
        return True
    ours = all(name in frame for name in COLUMNS)
    if kinds == ["centre", "centre"] or (kinds == ["x", "y"] and (ours or not any(sides))):
        return False
    x, y = (frame.attrs["headings"].get(name, name) for name in names)
    raise InputError(
        f"{path}: it is not clear whether the position is the viewport's centre or its corner. "
        "Name the columns centre_x and centre_y, or left and top with width and height, in the "
        f"file or with columns={{'centre_x': {x!r}, 'centre_y': {y!r}}} or "
        f"columns={{'left': {x!r}, 'top': {y!r}}}."
    )


def _zoom(frame: pd.DataFrame, width: str, path: Path) -> tuple[str, np.ndarray]:
    """Which measure of zoom the table has, and its values."""
    stated = any(name in frame for name in _ZOOMS[:3]) or "scale" in frame.attrs["given"]
    if width and not stated and ("canvas_width" in frame or not {"scale", "zoom"} & set(frame)):
        return "width", np.empty(0)
    name = _first(frame, _ZOOMS, path)
    as_power = bool(re.search("[xX×]", str(frame[name].iloc[0])))
    if as_power:
        frame[name] = frame[name].str.strip("xX× ")
    values = numbers(frame, name, path)
    if (values <= 0).any():
        row = frame.index[np.argmax(values <= 0)]
        raise InputError(f"{path}, row {row}: '{name}' must be above 0. Correct or delete the row.")
    if stated:
        return name, values
    if as_power or (np.isin(values, _OBJECTIVES).all() and np.isin(values, (10, 20, 40)).any()):
        return "magnification", values
    heading = frame.attrs["headings"][name]
    raise InputError(
        f"{path}: {heading!r}, from {values.min():g} to {values.max():g}, means different things "
        f"in different viewers. If 10 means 10x, pass columns={{'magnification': {heading!r}}}, or "
        "rename the column to magnification. In place of that word, use downsample for slide "
        "pixels per screen pixel, or um_per_px; for screen pixels per slide pixel, pass "
        f"columns={{'scale': {heading!r}}}."
    )


def _refuse_blank_owners(who: pd.DataFrame, path: Path) -> None:
    for name in ("slide", "reader", "session"):
        blank = who[name].to_numpy() == ""
        if blank.any() and not blank.all():
            row = who.index[blank.argmax()]
            raise InputError(f"{path}, row {row}: '{name}' is empty. Fill it in on every row.")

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
from pathattn_lib.readings.reading import COLUMNS, WINDOW_PX
from pathattn_lib.readings.sources import Log, viewport_table
from pathattn_lib.slides.slide import Slide
from pathattn_lib.spreadsheets import numbers, read_table

_OBJECTIVES = (0.5, 0.625, 1, 1.25, 2, 2.5, 4, 5, 10, 20, 40, 60, 63, 80, 100)
_UM_PER_UNIT = {"_um": 1.0, "_mm": 1000.0}


def _spellings(stems: tuple[str, ...], units: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{stem} {unit}" for stem in stems for unit in units)


def _position_headings(axis: str, corner: str, side: str) -> dict[str, tuple[str, ...]]:
    centres = (f"c{axis}",) + tuple(
        spelling
        for word in ("centre", "center")
        for spelling in (f"{word} {axis}", f"{axis} {word}", f"viewport {word} {axis}")
    )
    stems = {
        f"centre_{axis}": centres,
        corner: (corner, f"top left {axis}", f"corner {axis}", f"{axis} min", f"min {axis}"),
        axis: (axis, f"pos {axis}", f"{axis} pos", f"position {axis}", f"viewport {axis}"),
        side: (side, side[0], f"viewport {side}", f"view {side}"),
    }
    units = {"": ("", "px", "pixels"), "_um": ("um", "µm", "microns"), "_mm": ("mm",)}
    return {
        name + unit: _spellings(spelled, words)
        for name, spelled in stems.items()
        for unit, words in units.items()
    }


_CLOCKS = ("time", "t", "timestamp", "elapsed", "elapsed time")
HEADINGS: dict[str, tuple[str, ...]] = {
    "time_s": _spellings((*_CLOCKS, ""), ("s", "sec", "secs", "seconds", "in seconds")),
    "time_ms": _spellings((*_CLOCKS, ""), ("ms", "msec", "millis", "milliseconds")),
    "time": (*_CLOCKS, "date time"),
    **_position_headings("x", "left", "width"),
    **_position_headings("y", "top", "height"),
    "magnification": ("mag", "objective", "objective power", "magnification x", "zoom x"),
    "downsample": ("downsample factor", "downsampling"),
    "um_per_px": ("µm/px", "um/px", "um per pixel", "microns per pixel"),
    "scale": (),
    "zoom": ("zoom level", "zoom factor"),
    "canvas_width": ("window width", "screen width"),
    "canvas_height": ("window height", "screen height"),
    "slide": ("slide id", "slide name", "image", "image name", "wsi"),
    "reader": ("reader id", "user", "user id", "pathologist", "observer", "subject", "participant"),
    "expertise": (),
    "session": ("session id", "view id", "trial"),
}


def read_log_table(path: Path, columns: Mapping[str, str]) -> list[Log]:
    """Every opening of a slide in a table; `columns` gives the heading for a meaning."""
    if unknown := [name for name in columns if name not in HEADINGS]:
        raise InputError(f"columns= has {unknown[0]!r}. Use keys from: {', '.join(HEADINGS)}.")
    frame = _read_columns(path, columns)
    if frame.empty:
        return []
    qupath = "canvas_width" in frame and frame.attrs["headings"].get("time") is not None
    qupath = qupath and frame.attrs["headings"]["time"].casefold() == "timestamp" and "x" in frame
    clock = _first(frame, ("time_s", "time_ms", "time"), path)
    time_s, dated = clock_seconds(frame, clock, path, milliseconds=qupath)
    names = [_first(frame, _positions(*axis), path) for axis in (("x", "left"), ("y", "top"))]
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
        size = np.column_stack([px(side) for side in sides]) if all(sides) else None
        centre = np.column_stack([px(name) for name in names])
        if corner:
            centre += np.divide(size, 2)
        if qupath:
            centre += slide.offset
        if canvas[0] is not None and canvas[1] is not None:  # a rotated view's size is its bounds
            window = np.column_stack([canvas[0][rows], canvas[1][rows]])
        else:
            window = np.array(WINDOW_PX) if size is None else size / downsample[:, None]
        start = time_s[rows[0]] if dated else 0
        return viewport_table(slide, time_s[rows] - start, centre, downsample, window)

    who = frame.reindex(columns=["slide", "reader", "expertise", "session"], fill_value="")
    _refuse_blank_owners(who, path)
    return [
        Log(partial(place, rows), *who.iloc[rows[0], :3])
        for group in who.groupby(["slide", "reader", "session"], sort=False).indices.values()
        for rows in opening_rows(group, time_s, dated, frame.index, path)
    ]


def refuse_fused_rows(path: Path, head: str) -> None:
    """QuPath's Export button (0.4 to 0.7) writes no line breaks, which fuses numbers."""
    header, _, rest = head.strip().partition("\n")
    if header.startswith("Timestamp") and "Canvas height" in header and "\n" not in rest:
        headings = re.findall(r"[A-Z][^\t,;]*", header[:300])[:20]
        if re.search(r"\d", header) or rest.count("\t") > len(headings):
            raise InputError(
                f"{path} has all its rows on one line, as QuPath's Export button writes them, "
                "and cannot be split safely. Use the file that QuPath saves by itself: "
                "<project>/data/<entry>/recordings/<name>.tsv."
            )


def _read_columns(path: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    """The table, where the headings that the user has named come before any that we know."""
    given = {f"given {name}": (heading,) for name, heading in columns.items()}
    frame = read_table(path, given | {k: v for k, v in HEADINGS.items() if k not in columns})
    for name, heading in columns.items():
        if f"given {name}" not in frame:
            raise InputError(f"{path} has no column {heading!r}. {_found(frame)}")
        frame[name] = frame.pop(f"given {name}")
    frame.attrs["given"] = tuple(columns)
    return frame


def _found(frame: pd.DataFrame) -> str:
    return f"Its columns are: {', '.join(frame.attrs['headings'].values())[:300]}."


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
        f"{_found(frame)} Rename the right one, or pass columns={{{names[0]!r}: 'its heading'}}."
    )


def _is_corner(frame: pd.DataFrame, names: list[str], sides: list[str], path: Path) -> bool:
    """Plain x and y are the centre where no size is given, and in our own column layout."""
    kinds = [name.split("_")[0] for name in names]
    if kinds == ["left", "top"] and all(sides):
        return True
    ours = all(name in frame for name in COLUMNS)
    if kinds == ["centre", "centre"] or (kinds == ["x", "y"] and (ours or not any(sides))):
        return False
    raise InputError(
        f"{path}: it is not clear whether the position is the viewport's centre or its corner. "
        "Name the columns centre_x and centre_y, or left and top with width and height, in the "
        "file or with columns={'left': 'x', 'top': 'y'}."
    )


def _zoom(frame: pd.DataFrame, width: str, path: Path) -> tuple[str, np.ndarray]:
    """Which measure of zoom the table has, and its values."""
    names = ("magnification", "downsample", "um_per_px", "scale", "zoom")
    stated = any(name in frame for name in names[:3]) or "scale" in frame.attrs["given"]
    if width and not stated and ("canvas_width" in frame or not {"scale", "zoom"} & set(frame)):
        return "width", np.empty(0)
    name = _first(frame, names, path)
    as_power = frame[name].iloc[0].lower().strip("x×") != frame[name].iloc[0].lower()
    if as_power:
        frame[name] = frame[name].str.strip("xX× ")
    values = numbers(frame, name, path)
    if (values <= 0).any():
        row = frame.index[np.argmax(values <= 0)]
        raise InputError(f"{path}, row {row}: '{name}' must be above 0. Correct or delete the row.")
    if stated:
        return name, values
    if as_power or (np.isin(values, _OBJECTIVES).all() and np.isin(values, (20, 40)).any()):
        return "magnification", values
    raise InputError(
        f"{path}: '{name}', from {values.min():g} to {values.max():g}, means different things in "
        "different viewers. Rename the column to magnification (10 for 10x), downsample (slide "
        f"pixels per screen pixel) or um_per_px, or pass columns={{'magnification': '{name}'}}; "
        f"for screen pixels per slide pixel, pass columns={{'scale': '{name}'}}."
    )


def _refuse_blank_owners(who: pd.DataFrame, path: Path) -> None:
    for name in ("slide", "reader", "session"):
        blank = who[name].to_numpy() == ""
        if blank.any() and not blank.all():
            row = who.index[blank.argmax()]
            raise InputError(f"{path}, row {row}: '{name}' is empty. Fill it in on every row.")

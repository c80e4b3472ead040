"""The columns of a log table, under the names that say what they mean."""

import io
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from pathattn_lib import spreadsheets
from pathattn_lib.errors import InputError

OWNERS = ("slide", "reader", "expertise", "session")
_LONG_LOG_BYTES = 20_000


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


def read_columns(path: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    """The table, where the headings that `columns` explains come before any that we know."""
    if unknown := [name for name in columns if name not in HEADINGS]:
        raise InputError(f"columns= has {unknown[0]!r}. Use keys from: {', '.join(HEADINGS)}.")
    given = {f"given {name}": (heading,) for name, heading in columns.items()}
    aliases = given | {name: others for name, others in HEADINGS.items() if name not in columns}
    frame = _machine_written(path, aliases)
    if frame is None:
        frame = spreadsheets.read_table(path, aliases)
        if len(frame) > 1 and frame.columns[-1] in aliases:
            _refuse_cut_number(frame, path)
    for name, heading in columns.items():
        if f"given {name}" not in frame:
            raise InputError(f"{path} has no column {heading!r}. {list_headings(frame)}")
        frame[name] = frame.pop(f"given {name}")
    frame.attrs["given"] = tuple(columns)
    return frame


def numbers(frame: pd.DataFrame, column: str, path: Path) -> np.ndarray:
    """A column of `read_columns` as floats."""
    if frame[column].dtype == float:
        return frame[column].to_numpy()
    return spreadsheets.numbers(frame, column, path)


def list_headings(frame: pd.DataFrame) -> str:
    """A sentence for an error message."""
    return f"Its columns are: {', '.join(frame.attrs['headings'].values())[:300]}."


def _machine_written(path: Path, aliases: spreadsheets.Aliases) -> pd.DataFrame | None:
    """A long log that no one has edited, through pandas' far quicker parser; else None.

    The first rows go the usual way, which names the columns. Anything irregular below them
    sends the whole file that way too, so that every fault gets the same message.
    """
    if not _LONG_LOG_BYTES < path.stat().st_size <= spreadsheets.MAX_BYTES:
        return None
    data = path.read_bytes()
    if b"\0" in data or not data.endswith(b"\n"):
        return None
    try:
        with tempfile.TemporaryDirectory() as folder:
            start = Path(folder, "start.csv")
            start.write_bytes(data[: data.find(b"\n", 4000) + 1])
            first = spreadsheets.read_table(start, aliases)
        meanings = {name: name.removeprefix("given ") for name in first if name in aliases}
        kinds = {
            name: object if meaning in OWNERS or ":" in first[name].iloc[0] else float
            for name, meaning in meanings.items()
        }
        floats = [name for name, kind in kinds.items() if kind is float]
        expected = np.transpose([spreadsheets.numbers(first, name, path) for name in floats])
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=max("\t,;", key=data[:4000].decode("latin-1").partition("\n")[0].count),
            decimal="," if "," in "".join(first[floats].to_numpy().ravel()) else ".",
            header=None,
            skiprows=1,
            dtype={place: kinds.get(name, "category") for place, name in enumerate(first)},
            na_filter=False,
            skip_blank_lines=False,
        )
    except (ValueError, IndexError):
        return None
    regular = first.index[0] == 2 and frame.shape[1] == first.shape[1] == len(
        first.attrs["headings"]
    )
    if not regular or not np.isfinite(frame.select_dtypes(float)).all(axis=None):
        return None
    for name in frame.select_dtypes(object):
        frame[name] = pd.Series([cell.strip() for cell in frame[name]], dtype=object)
    frame.index, frame.columns = frame.index + 2, first.columns
    frame.attrs = first.attrs
    return frame if np.allclose(frame[floats][: len(first)], expected) else None


def _refuse_cut_number(frame: pd.DataFrame, path: Path) -> None:
    """A file that stops within its last number leaves "2" for "20.0", and no line break."""
    with path.open("rb") as file:
        file.seek(-1, 2)
        if file.read() not in b"0123456789.":
            return
    *above, last = frame.iloc[-20:, -1]
    same_view = (frame.iloc[-1] != frame.iloc[-2]).sum() == 2  # the time, and this number
    lost_digits = same_view and above[-1] != last and above[-1].startswith(last)
    lost_point = all(cell.endswith(".0") for cell in above) and "." not in last.rstrip(".")
    if lost_digits or lost_point:
        raise InputError(
            f"{path} seems to stop in the middle of {last!r}, in row {frame.index[-1]}. Copy it "
            "again or, if that value is whole, end the row with a line break."
        )

"""The JSON exports of other tools: caMicroscope's tracker log and the PAT scanpaths."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.readings.sources import Log, json_text, reading_as, viewport_table
from pathattn_lib.slides.slide import Slide

PAT_GRID = (128, 80)  # columns and rows, stretched over the slide
NEW_OPENING_S = 90.0  # the tracker ticks while idle, so a longer silence is a closed slide
_Document = TypeVar("_Document")
_Positive = Annotated[float, msgspec.Meta(gt=1e-9, lt=1e9)]
_Id = str | int | dict[str, str] | None


class _Tick(msgspec.Struct, gc=False):
    x: float
    y: float
    z: _Positive  # screen pixels per level-0 pixel
    time: str | dict[str, str]
    slide: _Id
    user: _Id = None
    viewId: _Id = None


class _PatReading(msgspec.Struct):
    name: str
    X: list[Annotated[float, msgspec.Meta(ge=-1, le=PAT_GRID[1] + 1)]]  # the row
    Y: list[Annotated[float, msgspec.Meta(ge=-1, le=PAT_GRID[0] + 1)]]  # the column
    M: list[_Positive]
    subject: str | int = ""
    expertise: str | int | None = None


def read_camicroscope(path: Path) -> list[Log]:
    """Every opening of a slide in a tracker export, earliest first."""
    with reading_as(path, "a caMicroscope log, with slide, user, x, y, z and time in each entry"):
        ticks = _documents(path, _Tick)
    stamps = [_plain(tick.time) for tick in ticks]
    times = pd.to_datetime(stamps, format="ISO8601", utc=True, errors="coerce")
    if times.hasnans:
        entry = int(times.isna().argmax())
        raise InputError(
            f"{path}, entry {entry + 1}: {stamps[entry]!r} is not an ISO 8601 time. Correct or "
            "remove that entry."
        )
    seconds = (times - times.min()).total_seconds().to_numpy()
    values = np.array([[t.x for t in ticks], [t.y for t in ticks], [1 / t.z for t in ticks]]).T
    groups: dict[tuple[str, str, str], list[int]] = {}
    for row in np.argsort(seconds, kind="stable").tolist():
        tick = ticks[row]
        key = _plain(tick.slide), _plain(tick.user), _plain(tick.viewId)
        groups.setdefault(key, []).append(row)

    def place(rows: np.ndarray, slide: Slide) -> pd.DataFrame:
        time_s = seconds[rows] - seconds[rows[0]]
        return viewport_table(slide, time_s, values[rows, :2], values[rows, 2])

    logs = []
    for (slide_id, user, view_id), rows in groups.items():
        gaps = np.flatnonzero(np.diff(seconds[rows]) > (np.inf if view_id else NEW_OPENING_S))
        logs += [Log(partial(place, part), slide_id, user) for part in np.split(rows, gaps + 1)]
    return logs


def read_pat(path: Path) -> list[Log]:
    """The scanpaths of the Pathologist Attention Transformer's data set, which have no times."""
    with reading_as(path, "PAT scanpaths, with name, X, Y and M in each entry"):
        entries = _documents(path, _PatReading)
    for number, entry in enumerate(entries, 1):
        if not len(entry.X) == len(entry.Y) == len(entry.M):
            raise InputError(
                f"{path}, entry {number} ({entry.name}): X, Y and M have {len(entry.X)}, "
                f"{len(entry.Y)} and {len(entry.M)} values. Correct or remove that entry."
            )

    def place(entry: _PatReading, slide: Slide) -> pd.DataFrame:
        centre = np.column_stack([entry.Y, entry.X]) / PAT_GRID * slide.size
        downsample = 10 / (np.array(entry.M) * slide.mpp)
        return viewport_table(slide, np.arange(len(centre)), centre, downsample)

    return [
        Log(
            partial(place, entry),
            re.sub(r"^(TCGA-\w\w-\w{4})$", r"\1-01Z-00-DX1", re.sub(r"\.\w{3,4}$", "", entry.name)),
            str(entry.subject),
            _plain(entry.expertise),
            timed=False,
        )
        for entry in entries
    ]


def _documents(path: Path, kind: type[_Document]) -> list[_Document]:
    """The documents of a JSON array, or of JSON Lines."""
    text = json_text(path)
    if re.match(r"\s*\[", text):
        return msgspec.json.decode(text, type=list[kind], strict=False)  # type: ignore[valid-type]
    return msgspec.json.Decoder(kind, strict=False).decode_lines(text)


def _plain(value: Any) -> str:
    """A value as text, without MongoDB's wrapping, such as {"$date": ...} or {"$oid": ...}."""
    if isinstance(value, dict):
        return "".join(value.values())
    return "" if value is None else str(value)

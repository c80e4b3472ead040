"""The time column of a log table: its unit, and where one opening of a slide ends."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.readings.columns import numbers

NEW_OPENING_S = 1800.0  # a table may log changes alone, so a shorter silence can be an idle reader
_YEAR_1973_S = 1e8
_CLOCK = re.compile(r"(\d{1,3}):([0-5]\d):([0-5]\d(?:\.\d+)?)\s*([ap]m)?", re.IGNORECASE)
_DAY = re.compile(r"[^:]{6,30}\s(?=\d{1,2}:)")


def clock_seconds(
    frame: pd.DataFrame, column: str, path: Path, milliseconds: bool
) -> tuple[np.ndarray, bool]:
    """The column in seconds, and whether it tells the time of day in place of starting at 0."""
    if ":" in str(frame[column].iloc[0]):
        return _written_times(frame[column], path)
    values = numbers(frame, column, path)
    heading = frame.attrs["headings"].get(column, column)
    if column == "time_ms" or milliseconds or (column == "time" and _in_ms(values, heading, path)):
        values = values / 1000
    return values, bool(np.median(values) > _YEAR_1973_S)


def opening_rows(
    rows: np.ndarray, time_s: np.ndarray, dated: bool, numbering: pd.Index, path: Path
) -> list[np.ndarray]:
    """One reader's rows for one slide, in order of time, split where the slide was reopened.

    A table may have been sorted by another column, but sorting must not hide a clock that restarts.
    """
    steps = np.diff(time_s[rows])
    ordered = rows[np.argsort(time_s[rows], kind="stable")]
    back = np.flatnonzero(steps < -1)
    # Two readings on one clock shuffle into each other; blocks of one reading do not.
    mixed = np.count_nonzero(np.diff(ordered) != 1) > 3 * len(back)
    stray = len(back) and np.diff(time_s[ordered]).max() > 60
    if not dated and (mixed or stray) and 0 < len(back) < len(steps) / 4:
        raise InputError(
            f"{path}, row {numbering[rows[back[0] + 1]]}: the time goes back by "
            f"{-steps[back[0]]:g} s. Correct it, or sort the rows by time. If another reading "
            "starts here, tell them apart with a 'reader' or 'session' column."
        )
    steps = np.diff(time_s[ordered])
    if len(steps) > 10 and np.mean(steps == 0) > 0.5 and not (steps % 60).any():
        raise InputError(
            f"{path}: the times are too coarse, with many rows to each. Excel rounds long numbers "
            "and drops seconds when it saves a CSV file. Use the log as the viewer wrote it."
        )
    return np.split(ordered, np.flatnonzero(steps > NEW_OPENING_S) + 1) if dated else [ordered]


def _in_ms(values: np.ndarray, heading: str, path: Path) -> bool:
    """Whether bare numbers are milliseconds, where only one unit describes a real viewing."""
    middle, distinct = np.median(values), np.unique(values)
    if _YEAR_1973_S < middle < _YEAR_1973_S * 1e5:
        return bool(middle > _YEAR_1973_S * 1000)
    if len(distinct) == 1:
        return False
    step, span = np.median(np.diff(distinct)), distinct[-1] - distinct[0]
    seconds = step >= 0.002 and (step <= 15 or span <= 3600)
    milliseconds = 4 <= step <= 15_000 and span >= 1000
    if seconds == milliseconds:
        raise InputError(
            f"{path}: the time goes up by about {step:g} a row, and its unit is not clear. Name "
            f"the column time_s or time_ms, in the file or with columns={{'time_s': {heading!r}}} "
            f"or columns={{'time_ms': {heading!r}}}."
        )
    return bool(milliseconds)


def _written_times(cells: pd.Series, path: Path) -> tuple[np.ndarray, bool]:
    """ISO 8601 dates, h:mm:ss, or the latter after one date, whose spelling need not be known."""
    if re.match(r"\d{4}-", cells.iloc[0]):
        dates = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        seconds, dated = (dates - dates.min()).dt.total_seconds().to_numpy(), True
    else:
        day = match[0] if (match := _DAY.match(cells.iloc[0])) else ""
        seconds = np.array([_time_of_day(cell.removeprefix(day)) for cell in cells])
        dated = bool(day) or seconds[0] >= 3600
        if dated and seconds[0] > 82_800:  # a reading that runs past midnight
            seconds[seconds < 3600] += 86_400
    if (unread := np.isnan(seconds)).any():
        raise InputError(
            f"{path}, row {cells.index[unread.argmax()]}: the time "
            f"{cells.iloc[unread.argmax()][:40]!r} is not clear. Write seconds, h:mm:ss or "
            "2025-03-04 09:30:05.25. In Excel, set the cells' format to show all of it."
        )
    return seconds, dated


def _time_of_day(text: str) -> float:
    match = _CLOCK.fullmatch(text.replace(",", "."))
    if not match:
        return np.nan
    hours = int(match[1])
    if match[4]:
        hours = hours % 12 + (12 if match[4].lower() == "pm" else 0)
    return hours * 3600 + int(match[2]) * 60 + float(match[3])

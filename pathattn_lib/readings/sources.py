"""What the importers share: reading a file within limits, and the readings found in it."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.readings.reading import COLUMNS, WINDOW_PX
from pathattn_lib.slides.slide import Slide

MAX_LOG_MB = 1000


@dataclass(frozen=True)
class Log:
    """One opening of one slide in an export. Its viewports need the slide's scale."""

    viewports: Callable[[Slide], pd.DataFrame]
    slide_id: str = ""
    reader: str = ""
    expertise: str = ""
    timed: bool = True


def viewport_table(
    slide: Slide,
    time_s: np.ndarray,
    centre: np.ndarray,
    downsample: np.ndarray,
    window_px: np.ndarray | tuple[int, int] = WINDOW_PX,
) -> pd.DataFrame:
    """Viewports from centres [n, 2] and level-0 pixels per screen pixel."""
    size = downsample[:, None] * window_px
    values = np.column_stack([time_s, centre, size, 10 / (downsample * slide.mpp)])
    return pd.DataFrame(values, columns=list(COLUMNS))


def check_file(path: Path, limit_mb: int) -> None:
    """Refuse a file that is missing, empty or too large, before any of it is read."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check its name and folder.")
    size = path.stat().st_size
    if size == 0:
        raise InputError(f"{path} is empty. Export or copy it again.")
    if size > limit_mb * 1e6:
        raise InputError(
            f"{path} is {size / 1e6:,.0f} MB, and the limit for such a file is {limit_mb:,} MB. "
            "Split it, for example into one file for each slide."
        )


def json_text(path: Path) -> str:
    """A JSON file's text, from UTF-8 or the UTF-16 that PowerShell writes."""
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data))


@contextmanager
def reading_as(path: Path, kind: str) -> Iterator[None]:
    """Report a parser's or a data class's complaint as a fault of this file."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except (msgspec.DecodeError, json.JSONDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} cannot be read as {kind}: {error}. If it was cut short or edited, export "
            "or copy it again."
        ) from error
    except InputError as error:
        if path.name in str(error):
            raise
        raise InputError(f"{path}: {error}") from error

"""Making a cohort folder."""

from pathlib import Path
from typing import Any

import pandas as pd

from pathattn_lib.cohorts import layout
from pathattn_lib.errors import InputError
from pathattn_lib.spreadsheets import write_table


def write_cohort(
    folder: str | Path, cases: pd.DataFrame, readings: pd.DataFrame | None = None, **settings: Any
) -> None:
    """Write a cohort's tables, whose paths are relative to `folder`, and its `layout.Settings`."""
    folder = Path(folder)
    _refuse_existing(folder)
    layout.Settings(**settings).save(folder)
    if readings is not None and len(readings.columns):
        write_table(readings, folder / layout.READINGS)
    write_table(cases, folder / layout.CASES)  # last, because it is what makes a folder a cohort


def _refuse_existing(folder: Path) -> None:
    for name in (layout.CASES, layout.READINGS, layout.SETTINGS):
        if (folder / name).exists():
            raise InputError(
                f"{folder / name} exists, and is never overwritten. Open the cohort with "
                "pa.open_cohort and edit its tables, or choose another folder."
            )

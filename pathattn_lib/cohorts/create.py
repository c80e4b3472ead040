"""Making a cohort folder. A user's files are referred to, and never moved, copied or changed."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pathattn_lib.cohorts import layout
from pathattn_lib.cohorts.cohort import Cohort, open_cohort
from pathattn_lib.cohorts.gather import Gathering, Place, Row
from pathattn_lib.cohorts.report_files import Report, read_reports
from pathattn_lib.cohorts.splits import fill_splits, set_leaks_aside
from pathattn_lib.errors import InputError
from pathattn_lib.slides.slide import open_slide
from pathattn_lib.spreadsheets import write_table
from pathattn_lib.storage import scratch_folder

ReportFiles = str | Path | Sequence[str | Path] | Mapping[str, str | Path]


def create_cohort(
    folder: str | Path,
    slides: Place = None,
    reports: ReportFiles = (),
    *,
    logs: Place = None,
    columns: Mapping[str, str] | None = None,
    transcripts: Place = None,
    features: Place = None,
    masks: Place = None,
    mpp: float | None = None,
    patch_px: int | None = None,
    seed: int = 0,
    set_aside_leaks: bool = False,
    **settings: Any,
) -> Cohort:
    """Write a cohort's tables from folders of files that are named after their slides.

    `reports` is a spreadsheet, HistGen's annotation file or WSI-Bench's files, or a dictionary of
    such files by split. Their splits are kept; other patients are split 70:10:20 by `seed`. Where
    they put a patient in two splits, `set_aside_leaks` keeps the more held-out slides and leaves
    the others for viewing only. `mpp` and `patch_px` fill those columns, for files that do not
    state them. `columns` explains the logs' headings, as in `load_reading`. `settings` go to
    cohort.json.

    >>> cohort = pa.create_cohort("my cohort", "scans", "reports.xlsx", logs="tracking")
    """
    folder = Path(folder).expanduser().resolve()
    _refuse_existing(folder / layout.CASES)
    found = Gathering(slides, features, masks)
    found.add_reports(_reports(reports))
    found.add_logs(logs, transcripts, columns or {})

    cases = _table(list(found.cases.values()), layout.CASE_COLUMNS, folder)
    if reports and not cases["report"].any():
        raise InputError(
            f"No report is of these slides. The reports name {found.left_out['reports'][:3]}, and "
            f"the slides are called {list(found.cases)[:3]}. Make the names agree."
        )
    layout.fill_patients(cases)
    for column, value in (("mpp", mpp), ("patch_px", patch_px)):
        if value is not None:
            if not 0 < value < float("inf"):
                raise InputError(f"{column}={value} cannot be used. Give a number above 0.")
            for row, case in enumerate(found.cases.values()):
                stated = case.get(column) or (column == "mpp" and _has_scale(case.get("slide")))
                if not stated:  # a filled cell would override the slide's own scale
                    cases.at[row, column] = value
    cases["split"] = fill_splits(cases, seed)
    if set_aside_leaks:
        cases["split"] = set_leaks_aside(cases)
    if leaks := list(layout.leaks(cases.set_axis(cases["slide_id"]), "slide")):
        raise InputError(
            f"{leaks[0].message} {len(leaks)} patients are affected. Correct the reports' splits, "
            "or pass set_aside_leaks=True to keep only their more held-out slides."
        )

    readings = _table(found.readings, layout.READING_COLUMNS, folder)
    rows = [*found.cases.values(), *found.readings]
    paths = (cell for row in rows for cell in row.values() if isinstance(cell, Path))
    made_in = "" if all(path.is_relative_to(folder) for path in paths) else folder.as_posix()
    write_cohort(folder, cases, readings, made_in=made_in, **settings)

    if reports and (silent := cases["slide_id"][cases["report"] == ""].tolist()):
        warnings.warn(f"Slides with no report are for viewing only: {_some(silent)}", stacklevel=2)
    for kind, names in found.left_out.items():
        advice = "Add any that you need to the cohort's tables."
        warnings.warn(f"Left out, as {kind} of no case: {_some(names)} {advice}", stacklevel=2)
    return open_cohort(folder)


def write_cohort(
    folder: str | Path, cases: pd.DataFrame, readings: pd.DataFrame | None = None, **settings: Any
) -> None:
    """Write a cohort's tables, whose paths are relative to `folder`, and its `layout.Settings`."""
    folder = Path(folder)
    checked = layout.checked_settings(settings, "The settings")
    with scratch_folder(folder) as scratch:
        checked.save(scratch)
        if readings is not None and len(readings.columns):
            write_table(readings, scratch / layout.READINGS)
        write_table(cases, scratch / layout.CASES)
        _refuse_existing(folder / layout.CASES)
        for name in (layout.READINGS, layout.SETTINGS):
            ours, there = scratch / name, folder / name
            # An equal file is what an interrupted call left.
            if not (ours.exists() and there.is_file() and ours.read_bytes() == there.read_bytes()):
                _refuse_existing(there)
        for name in (layout.SETTINGS, layout.READINGS, layout.CASES):  # the last makes it a cohort
            if (scratch / name).exists():
                (scratch / name).replace(folder / name)


def _refuse_existing(path: Path) -> None:
    if path.exists():
        raise InputError(
            f"{path} exists, and is never overwritten. Open the cohort with "
            "pa.open_cohort and edit its tables, or choose another folder."
        )


def _has_scale(slide: Path | None) -> bool:
    try:
        return slide is not None and open_slide(slide).mpp > 0
    except InputError:
        return False


def _reports(files: ReportFiles) -> Iterator[Report]:
    if isinstance(files, Mapping):
        for split, path in files.items():
            if split not in layout.SPLITS:
                raise InputError(f"'{split}' is no split. Use one of {', '.join(layout.SPLITS)}.")
            yield from (report | {"split": split} for report in read_reports(path))
    else:
        for path in [files] if isinstance(files, str | Path) else files:
            yield from read_reports(path)


def _table(rows: list[Row], columns: Mapping[str, Any], folder: Path) -> pd.DataFrame:
    """Every known column is there, even if empty, so that a person sees what they can fill in."""
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    cells = [[_cell(row.get(name, ""), folder) for name in names] for row in rows]
    return pd.DataFrame(cells, columns=names, dtype=object)


def _cell(value: object, folder: Path) -> object:
    if not isinstance(value, Path):
        return value
    on_same_drive = value.anchor == folder.anchor
    return Path(os.path.relpath(value, folder) if on_same_drive else value).as_posix()


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more." if names[5:] else ".")

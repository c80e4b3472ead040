"""What a cohort folder holds: its settings, its two tables, and the rules that they must obey.

The rules here need no other file, so they are cheap enough to apply at every opening.
"""

import json
import math
import os
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.reports.findings import FINDINGS
from pathattn_lib.slides.encoder import DEFAULT_ENCODER
from pathattn_lib.spreadsheets import numbers, read_table, read_text
from pathattn_lib.storage import atomic, check_version

VERSION = 1
SETTINGS, CASES, READINGS = "cohort.json", "cases.csv", "readings.csv"
SPLITS = ("base", "train", "val", "test", "showcase")

CASE_COLUMNS = {
    "slide_id": ("slide name", "image id"),
    "patient": ("patient id", "subject id", "subject", "participant", "case id"),
    "split": (),
    "slide": ("slide path", "slide file"),
    "mpp": ("microns per pixel", "µm per pixel", "um per pixel"),
    "mask": (),
    "tumour_classes": (),
    "features": (),
    "patch_px": (),
    "width_px": (),
    "height_px": (),
    "report": ("report text",),
    "question": (),
}
READING_COLUMNS = {
    "slide_id": ("slide",),
    "reader": (),
    "expertise": (),
    "log": (),
    "log_slide": (),
    "columns": (),
    "transcript": (),
    "offset_s": ("offset",),
    "simulated": (),
}
_SPLIT_WORDS = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}
_YES_NO = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False, "": False}


@dataclass(frozen=True)
class Problem:
    """One fault of a cohort, with its remedy. `row` is the number that a spreadsheet shows."""

    file: str
    row: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}{f', row {self.row}' if self.row else ''}: {self.message}"


@dataclass(frozen=True)
class Settings:
    """The contents of cohort.json."""

    name: str = ""
    note: str = ""  # what is drawn, simulated or templated; shown with figures and tables
    encoder: str = DEFAULT_ENCODER
    patch_um: float = 256
    out_px: int = 224
    findings: tuple[str, ...] = FINDINGS  # those that the reports can state
    made_in: str = ""  # finds files outside the folder, once the folder has moved without them

    def save(self, folder: Path) -> None:
        text = json.dumps({"version": VERSION, **asdict(self)}, indent=2, ensure_ascii=False)
        with atomic(folder / SETTINGS) as scratch:
            scratch.write_text(text + "\n", encoding="utf-8")

    def locate(self, folder: Path, cell: str) -> Path | None:
        """The file that a table's cell names, or None for an empty cell."""
        if not cell:
            return None
        relative = cell.replace("\\", "/")
        here = Path(os.path.normpath(folder / relative))
        if self.made_in and relative.startswith("../") and not here.exists():
            return Path(os.path.normpath(Path(self.made_in, relative)))
        return here


def read_settings(folder: Path) -> Settings:
    """A folder's cohort.json; a folder without one has the defaults."""
    path = folder / SETTINGS
    if not path.exists():
        return Settings()
    stored = read_json(path, 2**20)
    if not isinstance(stored, dict):
        raise InputError(f"{path} must hold one JSON object. Delete it to get the defaults.")
    check_version(path, stored.pop("version", None), VERSION)
    return checked_settings(stored, str(path))


def checked_settings(values: dict[str, Any], origin: str) -> Settings:
    defaults = {field.name: field.default for field in fields(Settings)}
    for key, value in values.items():
        if key not in defaults:
            raise InputError(f"{origin}: '{key}' is unknown. Use {', '.join(defaults)}.")
        if key == "findings":
            valid = isinstance(value, list | tuple) and all(name in FINDINGS for name in value)
        elif isinstance(defaults[key], str):
            valid = isinstance(value, str)
        else:
            valid = isinstance(value, int | float if key == "patch_um" else int) and 0 < value < 1e5
        if not valid:
            example = json.dumps(defaults[key])
            raise InputError(f"{origin}: '{key}' cannot be {value!r}. Write it like {example}.")
    return Settings(**{**values, "findings": tuple(values.get("findings", FINDINGS))})


def read_json(path: Path, max_bytes: int) -> Any:
    """A JSON file's value, or the list of values in JSON Lines."""
    text = read_text(path, max_bytes)
    try:
        if path.suffix.lower() == ".jsonl":
            return [json.loads(line) for line in text.split("\n") if line.strip()]
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON ({error}). Correct it or copy it again."
        ) from error


def patient_of(slide_id: str) -> str:
    """The patient in a TCGA barcode; any other slide counts as a patient of its own."""
    barcode = re.match(r"TCGA-\w\w-\w{4}\b", slide_id.upper())
    return barcode.group() if barcode else slide_id


def fill_patients(cases: pd.DataFrame) -> None:
    stated = cases["patient"]
    cases["patient"] = stated.where(stated != "", cases["slide_id"].map(patient_of))


def split_named(word: str) -> str:
    return _SPLIT_WORDS.get(word.casefold(), word.casefold())


def read_cases(folder: Path) -> tuple[pd.DataFrame, list[Problem]]:
    """cases.csv with every known column, and all that is wrong inside it."""
    table = _with_columns(read_table(folder / CASES, CASE_COLUMNS, ["slide_id"]), CASE_COLUMNS)
    table["split"] = table["split"].map(split_named)
    fill_patients(table)
    problems = [*_case_problems(table), *leaks(table, "row")]
    for column in ("mpp", "patch_px", "width_px", "height_px"):
        problems += _convert(table, column, CASES, math.nan)
        for row in table.index[table[column] <= 0]:
            problems.append(Problem(CASES, row, f"'{column}' must be above 0, or left empty."))
    return table, problems


def read_readings(folder: Path, slide_ids: set[str]) -> tuple[pd.DataFrame, list[Problem]]:
    """readings.csv, which is optional, with every known column, and all that is wrong inside it."""
    table = pd.DataFrame()
    if (folder / READINGS).exists():
        table = read_table(folder / READINGS, READING_COLUMNS, ["slide_id", "log"])
    table = _with_columns(table, READING_COLUMNS)
    problems = _convert(table, "offset_s", READINGS, 0.0)
    table["simulated"] = table["simulated"].map(lambda cell: _YES_NO.get(cell.casefold()))
    unknown = ~table["slide_id"].isin(slide_ids)
    repeated = table.duplicated(["slide_id", "reader", "log", "log_slide"])
    faults = {
        "Its slide_id is not in cases.csv. Add the case, or correct the spelling.": unknown,
        "It names no log. Fill in 'log', or delete the row.": table["log"] == "",
        "'simulated' must be yes, no or empty.": table["simulated"].isna(),
        "It repeats an earlier row, so its reading would count twice. Delete it.": repeated,
    }
    for message, rows in faults.items():
        problems += [Problem(READINGS, row, message) for row in table.index[rows]]
    return table, problems


def _with_columns(table: pd.DataFrame, columns: dict) -> pd.DataFrame:
    table.attrs = {}
    return table.assign(**{name: "" for name in columns if name not in table})


def _convert(table: pd.DataFrame, column: str, file: str, blank: float) -> list[Problem]:
    """Turn a column into floats in place, and list each cell that is no number."""
    try:
        table[column] = numbers(table, column, file, blank)
        return []
    except InputError as error:
        whole = Problem(file, None, str(error).removeprefix(f"{file}, "))
    problems = []
    for row, cell in table[column].items():
        try:
            numbers(table.loc[[row], [column]], column, file, blank)
        except InputError:
            advice = "Write a plain number with a decimal point, and no unit."
            problems.append(Problem(file, row, f"'{column}' is {cell[:40]!r}. {advice}"))
    table[column] = blank
    return problems or [whole]


def _case_problems(table: pd.DataFrame) -> Iterator[Problem]:
    if table.empty:
        yield Problem(CASES, None, "It lists no case. Add a row for each slide.")
    first_rows: dict[tuple[str, str], int] = {}
    for row, case in zip(table.index, table.to_dict("records"), strict=True):
        if not case["slide_id"]:
            yield Problem(CASES, row, "'slide_id' is empty. Give the slide a name.")
        for column in ("slide_id", "slide", "features"):
            first = first_rows.setdefault((column, case[column]), row)
            if case[column] and first != row:
                message = f"{column} '{case[column]}' is also in row {first}. Keep one row a slide."
                yield Problem(CASES, row, message)
        if case["split"] not in SPLITS:
            message = f"The split is '{case['split']}'. Use one of {', '.join(SPLITS)}."
            yield Problem(CASES, row, message)
        if not case["report"] and case["split"] != "showcase":
            message = "There is no report. Add it, or set the split to showcase, for viewing only."
            yield Problem(CASES, row, message)


def leaks(table: pd.DataFrame, index_word: str) -> Iterator[Problem]:
    """Patients in two splits. Showcase slides are neither trained on nor scored, so they pass."""
    places: dict[str, dict[str, int]] = {}
    used = table[table["split"].isin(set(SPLITS) - {"showcase"})]
    for row, patient, split in zip(used.index, used["patient"], used["split"], strict=True):
        places.setdefault(patient.casefold(), {}).setdefault(split, row)
    for rows in places.values():
        if len(rows) > 1:
            last = list(rows.values())[-1]
            where = " and ".join(f"{split} ({index_word} {row})" for split, row in rows.items())
            message = (
                f"Patient '{table.at[last, 'patient']}' is in {where}, which would inflate the "
                "scores. Put all of a patient's slides in one split."
            )
            yield Problem(CASES, last, message)

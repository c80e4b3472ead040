"""Attempts on disk: a small versioned file beside the recording that it was made from."""

import warnings
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec
import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.readings.sources import reading_as
from pathattn_lib.spreadsheets import read_text
from pathattn_lib.storage import atomic, check_version, whole_files
from pathattn_lib.views.teaching.answers import QUESTIONS, Answers, count_right

VERSION = 1
SUFFIX = ".attempt.json"
MAX_BYTES = 2**20
MEASURES = ("agreement", "close_looks", "coverage", "duration_s")


class Versioned(msgspec.Struct):
    version: object


class Attempt(Versioned):
    lesson: str
    trainee: str
    submitted: datetime
    answers: Answers
    measures: dict[str, float | None]


_Stored = TypeVar("_Stored", bound=Versioned)


def write_file(stored: Versioned, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(stored)) + b"\n")


def read_file(path: Path, kind: type[_Stored], what: str) -> _Stored:
    text = read_text(path, MAX_BYTES)
    with reading_as(path, what):
        check_version(path, msgspec.json.decode(text, type=Versioned).version, VERSION)
        return msgspec.json.decode(text, type=kind)


def same_trainee(name: str) -> str:
    return " ".join(name.split()).casefold()


def read_attempts(folder: Path, lesson: str) -> list[Attempt]:
    """The lesson's attempts anywhere under `folder`, oldest first. Copies count once."""
    found = {}
    for path in whole_files(folder, SUFFIX):
        try:
            attempt = read_file(path, Attempt, "an attempt")
        except InputError as error:  # one damaged hand-in must not hide the rest of the class
            warnings.warn(f"An attempt is left out. {error}", stacklevel=2)
            continue
        if attempt.lesson == lesson:
            found[attempt.submitted.timestamp(), same_trainee(attempt.trainee)] = attempt
    return [found[key] for key in sorted(found)]


def attempt_table(attempts: Iterable[Attempt], key: Answers) -> pd.DataFrame:
    """A row per attempt. Answers are marked now, so a corrected key corrects every mark."""
    rows = [
        {
            "trainee": attempt.trainee,
            "submitted": attempt.submitted.astimezone().strftime("%Y-%m-%d %H:%M"),
            **attempt.measures,
            "right": count_right(attempt.answers, key),
            "out_of": len(key),
            **{finding: attempt.answers.get(finding, "") for finding in QUESTIONS},
        }
        for attempt in attempts
    ]
    marks = ["right", "out_of"] if key else []
    table = pd.DataFrame(rows, columns=["trainee", "submitted", *MEASURES, *marks, *QUESTIONS])
    table = table.astype(dict.fromkeys(MEASURES, float)).round(3)
    person = table["trainee"].map(same_trainee)
    table.insert(1, "attempt", table.groupby(person).cumcount() + 1)
    return table.loc[person.sort_values(kind="stable").index].reset_index(drop=True)

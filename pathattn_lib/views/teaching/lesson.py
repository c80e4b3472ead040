"""A lesson: a folder with experts' readings of one slide, the teacher's key, and the attempts."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.readings import recording
from pathattn_lib.readings.load import load_readings
from pathattn_lib.readings.reading import Reading
from pathattn_lib.readings.sources import reading_as
from pathattn_lib.reports.findings import Findings
from pathattn_lib.slides.slide import Slide, open_slide
from pathattn_lib.spreadsheets import write_table
from pathattn_lib.storage import fingerprint
from pathattn_lib.views.teaching import attempts as stored
from pathattn_lib.views.teaching.answers import Answers, checked_answers
from pathattn_lib.views.teaching.comparison import Panel
from pathattn_lib.views.teaching.feedback import Feedback

FILE = "lesson.json"
SIMULATED = "The experts are simulated, and drawn or composed tissue is no histology reference."

Given = Mapping[str, object] | Findings | None


class LessonFile(stored.Versioned, forbid_unknown_fields=True):
    id: str  # follows the slide and the experts, so attempts outlive a corrected key
    title: str
    note: str
    key: dict[str, object]
    explanation: str
    slide_paths: list[str]
    slide_fingerprint: str
    mpp: float
    experts: list[str]


@dataclass(frozen=True, eq=False)
class Lesson:
    """Made by `make_lesson` or `open_lesson`. `Exercise` gives it to a trainee."""

    folder: Path
    attempts_folder: Path
    id: str
    title: str
    note: str
    slide: Slide
    experts: tuple[Reading, ...]
    key: Answers
    explanation: str

    def __repr__(self) -> str:
        """Leaves out the key, because a trainee may display the lesson."""
        return f"Lesson {self.title!r}, with {len(self.experts)} expert reading(s). {self.note}"

    @cached_property
    def _panel(self) -> Panel:
        return Panel(self.slide, self.experts)

    def feedback(self, reading: Reading, answers: Given = None) -> Feedback:
        """Compare a reading of this slide with the experts', and answers with the key."""
        given = checked_answers(answers)
        compared = self._panel.compare(reading)
        return Feedback(self.slide, compared, given, self.key, self.explanation, self.note)

    def submit(self, path: str | Path, answers: Given = None) -> Feedback:
        """Keep a recording as its reader's attempt, and return the feedback on it."""
        (reading,) = load_readings(path, self.slide)
        if not reading.reader.strip():
            raise InputError(f"{path} does not name its reader. Record it with reader=.")
        name = Path(path).name.removesuffix(recording.SUFFIX)
        home = self.trainee_folder(reading.reader)
        if (target := home / f"{name}{stored.SUFFIX}").exists():
            raise InputError(f"{Path(path).name} has been submitted already. Record a new attempt.")
        feedback = self.feedback(reading, answers)
        if not (kept := home / f"{name}{recording.SUFFIX}").exists():
            recording.save_reading(reading, kept)
        measures = feedback.comparison.you[list(stored.MEASURES)].to_dict()
        now = datetime.now(UTC)
        attempt = (stored.VERSION, self.id, reading.reader, now, feedback.answers, measures)
        stored.write_file(stored.Attempt(*attempt), target)
        return feedback

    def trainee_folder(self, trainee: str) -> Path:
        return self.attempts_folder / fingerprint(self.id, stored.same_trainee(trainee))

    def attempts(self, trainee: str) -> pd.DataFrame:
        """One trainee's rows of the class table."""
        return self._table(self.trainee_folder(trainee))

    def class_table(self, csv: str | Path | None = None) -> pd.DataFrame:
        """A row for each attempt of each trainee. `csv` also saves it for a spreadsheet."""
        table = self._table(self.attempts_folder)
        if csv is not None:
            write_table(table, csv)
        return table

    def _table(self, folder: Path) -> pd.DataFrame:
        return stored.attempt_table(stored.read_attempts(folder, self.id), self.key)


def open_lesson(
    folder: str | Path,
    *,
    slide: Slide | str | Path | None = None,
    attempts: str | Path | None = None,
) -> Lesson:
    """`slide` says where the slide is now, and `attempts` keeps attempts outside the lesson."""
    folder = Path(folder).expanduser().resolve()
    if not (folder / FILE).is_file():
        raise InputError(f"{folder} has no {FILE}. Check the path, or make it with make_lesson.")
    found = read_lesson_file(folder)
    experts = tuple(recording.read_recording(folder / "experts" / name) for name in found.experts)
    caveat = SIMULATED if any(expert.simulated for expert in experts) else ""
    return Lesson(
        folder=folder,
        attempts_folder=Path(attempts or folder / "attempts").expanduser().resolve(),
        id=found.id,
        title=found.title,
        note=f"{found.note} {caveat}".strip(),
        slide=_find_slide(folder, found, slide),
        experts=experts,
        key=checked_answers(found.key),
        explanation=found.explanation,
    )


def read_lesson_file(folder: Path) -> LessonFile:
    found = stored.read_file(folder / FILE, LessonFile, "a lesson")
    with reading_as(folder / FILE, "a lesson"):
        found.key = dict(checked_answers(found.key))
        if not found.experts or not found.slide_paths:
            raise InputError("It names no experts or no slide. Make the lesson again.")
    return found


def _find_slide(folder: Path, found: LessonFile, given: Slide | str | Path | None) -> Slide:
    if given is None:
        given = next((folder / way for way in found.slide_paths if (folder / way).is_file()), None)
    if given is None:
        raise InputError(
            f"The slide of the lesson {folder}, {found.slide_paths[0]}, is not where it was. Put "
            "it in that folder, or say where it is with open_lesson(folder, slide=...)."
        )
    slide = given if isinstance(given, Slide) else open_slide(given, mpp=found.mpp)
    if slide.fingerprint != found.slide_fingerprint:
        raise InputError(
            f"{slide.path} is not the scan that the experts of {folder} read. Use the original "
            f"{found.slide_paths[0]}."
        )
    return slide

"""A lesson: a folder with experts' readings of one slide, the teacher's key, and the attempts."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from pathattn_lib.cohorts.matching import files_in
from pathattn_lib.errors import InputError
from pathattn_lib.readings import recording
from pathattn_lib.readings.load import load_readings
from pathattn_lib.readings.reading import Reading
from pathattn_lib.readings.scanpath import scanpath
from pathattn_lib.readings.sources import reading_as
from pathattn_lib.reports.findings import Findings
from pathattn_lib.slides.slide import SUFFIXES, Slide, open_slide
from pathattn_lib.spreadsheets import write_table
from pathattn_lib.storage import atomic, fingerprint
from pathattn_lib.views.teaching import attempts as stored
from pathattn_lib.views.teaching.answers import Answers, checked_answers
from pathattn_lib.views.teaching.comparison import Panel
from pathattn_lib.views.teaching.feedback import Feedback

FILE = "lesson.json"
_EDITABLE = ("title", "note", "key", "explanation")
SIMULATED = "The experts are simulated, and drawn or composed tissue is no histology reference."

Source = Reading | str | Path
Given = Mapping[str, object] | Findings | None


class _File(stored.Versioned, forbid_unknown_fields=True):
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


def make_lesson(
    folder: str | Path,
    slide: Slide | str | Path,
    experts: Source | Iterable[Source],
    *,
    key: Given = None,
    title: str = "",
    note: str = "",
    explanation: str = "",
    update: bool = False,
) -> Lesson:
    """Write a lesson, or reopen it if it is there unchanged. The slide is not copied.

    `experts` are readings, logs, or folders of recordings. `key` holds what is on this slide,
    which a specimen's report need not. The trainee sees `title` and `note` before reading, and
    `explanation` after. `update=True` allows those four to change in an existing lesson.

    >>> make_lesson("lessons/one", "one.svs", "recordings", key={"gleason": "3+4"})
    """
    folder = Path(folder).expanduser().resolve()
    slide = slide if isinstance(slide, Slide) else open_slide(slide)
    readings = _gather(experts, slide)
    viewed = [(each.reader, each.viewports.round(2).to_numpy().tolist()) for each in readings]
    wanted = _File(
        version=stored.VERSION,
        id=fingerprint(slide.fingerprint, viewed),
        title=title or "Read this slide",
        note=note,
        key=dict(checked_answers(key)),
        explanation=explanation,
        slide_paths=_ways_to(slide.path, folder),
        slide_fingerprint=slide.fingerprint,
        mpp=slide.mpp,
        experts=[f"expert-{number}{recording.SUFFIX}" for number in range(1, len(readings) + 1)],
    )
    if (folder / FILE).exists():
        _revise(folder, wanted, readings, update)
    elif folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} holds other files. Give the lesson a new or empty folder.")
    else:
        with atomic(folder) as scratch:
            _write(scratch, wanted, readings)
            with suppress(FileNotFoundError):
                folder.rmdir()  # Windows does not replace even an empty folder
    return open_lesson(folder, slide=slide)


def make_lessons(
    folder: str | Path,
    log: str | Path,
    slides: str | Path | Iterable[Slide | str | Path],
    *,
    expertise: str = "",
    note: str = "",
) -> list[Lesson]:
    """A lesson in `folder` for each slide that a many-slide log, such as PAT's, has readings of.

    `slides` is a folder or a list. `expertise` keeps only the readers whom the log calls that.
    A lesson that is there already keeps the key and texts that its teacher has added.
    """
    opened = {}
    for each in files_in(slides, SUFFIXES) if isinstance(slides, str | Path) else slides:
        try:
            slide = each if isinstance(each, Slide) else open_slide(each)
            opened[slide.name] = slide
        except InputError as error:
            tqdm.write(f"No lesson: {error}")
    readings = load_readings(log, list(opened.values()))
    by_slide = defaultdict(list)
    for reading in readings:
        if expertise.casefold() in ("", reading.expertise.casefold()):
            by_slide[reading.slide].append(reading)
    if not by_slide:
        levels = sorted({reading.expertise for reading in readings})
        raise InputError(f"{log} has no {expertise!r} reader of these slides. It has {levels}.")
    lessons = []
    for name, experts in tqdm(sorted(by_slide.items()), "Lessons", unit="slide"):
        home = Path(folder).expanduser() / name
        texts: dict[str, Any] = {"note": note}
        if (home / FILE).exists():
            found = _read(home)
            texts = {field: getattr(found, field) for field in _EDITABLE}
        lessons.append(make_lesson(home, opened[name], experts, **texts))
    return lessons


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
    found = _read(folder)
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


def _gather(experts: Source | Iterable[Source], slide: Slide) -> list[Reading]:
    readings = []
    for source in [experts] if isinstance(experts, Source) else experts:
        if isinstance(source, Reading):
            readings.append(source)
        elif (path := Path(source).expanduser()).is_dir():
            for each in sorted(path.rglob(f"[!.]*{recording.SUFFIX}")):
                if recording.read_header(each).slide == slide.name:
                    readings += load_readings(each, slide)
        else:
            readings += load_readings(path, slide)
    if len(named := {reading.slide for reading in readings} - {""}) > 1:
        raise InputError(f"The readings are of {sorted(named)}. Give only those of {slide.name}.")
    if all(scanpath(reading).points.empty for reading in readings):
        raise InputError(
            f"There is no expert reading of {slide.name} with a pause in it. Record one with "
            "pa.Viewer(slide).record(folder, reader=...), and pass that folder."
        )
    return [replace(reading, slide=slide.name) for reading in readings]


def _read(folder: Path) -> _File:
    found = stored.read_file(folder / FILE, _File, "a lesson")
    with reading_as(folder / FILE, "a lesson"):
        found.key = dict(checked_answers(found.key))
        if not found.experts or not found.slide_paths:
            raise InputError("It names no experts or no slide. Make the lesson again.")
    return found


def _write(folder: Path, settings: _File, readings: list[Reading]) -> None:
    for name, reading in zip(settings.experts, readings, strict=True):
        recording.save_reading(reading, folder / "experts" / name, overwrite=True)
    stored.write_file(settings, folder / FILE)


def _revise(folder: Path, wanted: _File, readings: list[Reading], update: bool) -> None:
    found = _read(folder)
    if found.id != wanted.id:
        raise InputError(
            f"{folder} is a lesson with another slide or other readings, which its attempts were "
            "measured against. Give this lesson a new folder."
        )
    if update:
        return _write(folder, wanted, readings)
    changed = [name for name in _EDITABLE if getattr(found, name) != getattr(wanted, name)]
    kept = [recording.read_recording(folder / "experts" / name) for name in found.experts]
    if [each.utterances for each in kept] != [each.utterances for each in readings]:
        changed.append("transcript")
    if changed:
        raise InputError(
            f"The lesson in {folder} has another {' and '.join(changed)}. Pass update=True to "
            "replace that; its attempts are kept."
        )


def _ways_to(slide: Path, folder: Path) -> list[str]:
    """Beside the lesson's file, then relative to it, so that they can move together."""
    ways = [slide.name]
    with suppress(ValueError):  # there is no relative path to another drive
        ways.append(Path(os.path.relpath(slide, folder)).as_posix())
    return [*ways, slide.as_posix()]


def _find_slide(folder: Path, found: _File, given: Slide | str | Path | None) -> Slide:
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

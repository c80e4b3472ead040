"""Making lessons from a teacher's slide and readings, and revising them."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from pathattn_lib.cohorts.matching import files_in
from pathattn_lib.errors import InputError
from pathattn_lib.readings import recording
from pathattn_lib.readings.load import load_readings
from pathattn_lib.readings.reading import Reading
from pathattn_lib.readings.scanpath import scanpath
from pathattn_lib.slides.slide import SUFFIXES, Slide, open_slide
from pathattn_lib.storage import atomic, fingerprint, whole_files
from pathattn_lib.views.practice_cache import cached_cohort
from pathattn_lib.views.teaching import attempts as stored
from pathattn_lib.views.teaching.answers import checked_answers
from pathattn_lib.views.teaching.lesson import (
    FILE,
    Given,
    Lesson,
    LessonFile,
    open_lesson,
    read_lesson_file,
)

_EDITABLE = ("title", "note", "key", "explanation")

Source = Reading | str | Path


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
    """Write a lesson, or reopen it if it is there unchanged.

    `experts` are readings, logs, or folders of recordings. `key` holds what is on this slide,
    which a specimen's report need not. The trainee sees `title` and `note` before reading, and
    `explanation` after. `update=True` allows those four to change in an existing lesson.
    The slide is copied only if it is a practice slide, whose cohort may be deleted.

    >>> make_lesson("lessons/one", "one.svs", "recordings", key={"gleason": "3+4"})
    """
    folder = Path(folder).expanduser().resolve()
    slide = slide if isinstance(slide, Slide) else open_slide(slide)
    readings = _gather(experts, slide)
    viewed = [(each.reader, each.viewports.round(2).to_numpy().tolist()) for each in readings]
    wanted = LessonFile(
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
    if not (folder.is_file() or any(folder.glob("*"))):
        try:
            with atomic(folder) as scratch:
                _write(scratch, wanted, readings)
                if cached_cohort(slide.path):
                    shutil.copy(slide.path, scratch)
                with suppress(FileNotFoundError):
                    folder.rmdir()  # Windows does not replace even an empty folder
            return open_lesson(folder, slide=slide)
        except OSError:
            if not (folder / FILE).exists():  # or else another process was first
                raise
    if not (folder / FILE).exists():
        raise InputError(f"{folder} holds other files. Give the lesson a new or empty folder.")
    _revise(folder, wanted, readings, update)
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
            found = read_lesson_file(home)
            texts = {field: getattr(found, field) for field in _EDITABLE}
        lessons.append(make_lesson(home, opened[name], experts, **texts))
    return lessons


def _gather(experts: Source | Iterable[Source], slide: Slide) -> list[Reading]:
    readings = []
    for source in [experts] if isinstance(experts, Source) else experts:
        if isinstance(source, Reading):
            readings.append(source)
        elif (path := Path(source).expanduser()).is_dir():
            for each in whole_files(path, recording.SUFFIX):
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


def _write(folder: Path, settings: LessonFile, readings: list[Reading]) -> None:
    for name, reading in zip(settings.experts, readings, strict=True):
        recording.save_reading(reading, folder / "experts" / name, overwrite=True)
    stored.write_file(settings, folder / FILE)


def _revise(folder: Path, wanted: LessonFile, readings: list[Reading], update: bool) -> None:
    found = read_lesson_file(folder)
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

"""Every problem of a cohort at once, found by opening each file as training would."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd
from tqdm.auto import tqdm

from pathattn_lib.cohorts import layout
from pathattn_lib.cohorts.case import Case, Source
from pathattn_lib.cohorts.cohort import Cohort, cohort_folder
from pathattn_lib.cohorts.layout import CASES, READINGS, Problem
from pathattn_lib.errors import InputError
from pathattn_lib.readings.speech import speech_outside
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.slide import Slide

POOLED_ROWS = 576  # WSI-LLaVA's features, which go with the coordinates of any number of tiles


def check_cohort(folder: str | Path) -> list[Problem]:
    """All that is wrong with a cohort folder, each with its file, row and remedy. Changes nothing.

    >>> for problem in pa.check_cohort("my cohort"):
    ...     print(problem)
    """
    folder = cohort_folder(folder)
    found = _Check(folder).run()
    ordered = sorted(set(found), key=lambda p: (p.file, p.row or 0, p.message))
    return [replace(problem, message=_shortened(problem.message, folder)) for problem in ordered]


class _Check:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problems: list[Problem] = []
        self.slides: dict[str, Case] = {}  # by content
        self.kinds: dict[Case, str] = {}  # of features

    def run(self) -> list[Problem]:
        settings, cases, readings = layout.Settings(), None, pd.DataFrame()
        with self.noting(layout.SETTINGS, None):
            settings = layout.read_settings(self.folder)
        with self.noting(CASES, None):
            cases, problems = layout.read_cases(self.folder)
            self.problems += problems
        if cases is None:
            return self.problems
        with self.noting(READINGS, None):
            readings, problems = layout.read_readings(self.folder, set(cases["slide_id"]))
            self.problems += problems
        cohort = Cohort(self.folder, settings, cases, readings)
        self.problems += cohort.stray_recordings
        for case in tqdm(cohort.cases, "Checking", unit="case", delay=2):
            self.case(cohort, case)
        self.feature_kinds(settings)
        return self.problems

    @contextmanager
    def noting(self, file: str, row: int | None) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self.problems.append(Problem(file, row, str(error)))

    def add(self, case: Case, message: str) -> None:
        self.problems.append(Problem(CASES, case.row, message))

    def present(self, file: str, row: int | None, column: str, path: Path | None) -> bool:
        if path is not None and not path.is_file():
            message = f"The {column} file {path} is missing. Put it there, or correct '{column}'."
            self.problems.append(Problem(file, row, message))
        return path is not None and path.is_file()

    def case(self, cohort: Cohort, case: Case) -> None:
        slide = bag = None
        if self.present(CASES, case.row, "slide", case.slide_path):
            with self.noting(CASES, case.row):
                slide = self.slide(case)
        if self.present(CASES, case.row, "features", case.features_path):
            with self.noting(CASES, case.row):
                bag = cohort.bag(case)
                self.bag(case, bag, slide)
        if case.slide_path is None and case.features_path is None:
            self.add(case, "It names neither a slide nor features. Fill in one of the two.")
        elif case.features_path is None and case.split != "showcase":
            self.kinds[case] = ""

        placeable = slide is not None
        if case.slide_path is None and bag is not None:
            placeable = case.has_frame
            if not placeable and (case.sources() or case.mask_path):
                self.add(
                    case,
                    "Its readings and mask go unused, because the slide's size or scale is "
                    "unknown. Name the slide file, or fill in mpp, width_px and height_px.",
                )
        if self.present(CASES, case.row, "mask", case.mask_path) and placeable:
            with self.noting(CASES, case.row):
                self.mask(case)
        for source in case.sources():
            self.source(case, source, placeable)

    def slide(self, case: Case) -> Slide:
        slide = case.slide()
        x, y, width, height = slide.bounds
        slide.read_region((x + width - 16, y + height - 16, 16, 16))  # lost if a copy was cut short
        twin = self.slides.setdefault(slide.fingerprint, case)
        if twin.slide_path != case.slide_path:
            self.add(case, f"Its slide is a copy of the one in row {twin.row}. Keep one of them.")
        return slide

    def bag(self, case: Case, bag: Bag, slide: Slide | None) -> None:
        self.kinds[case] = f"{bag.features.shape[1]} wide" + (
            f", by {bag.encoder}" if bag.encoder else ""
        )
        if case.sources() and (len(bag) != POOLED_ROWS or bag.coords is None):
            bag.require_coords()
        if slide is not None and bag.coords is not None and (bag.coords >= slide.size).any():
            x, y = bag.coords.max(axis=0)
            self.add(
                case,
                f"Its patches reach ({x:,}, {y:,}), and its slide is {slide.size[0]:,} x "
                f"{slide.size[1]:,} pixels. Check that the features are of this scan.",
            )

    def mask(self, case: Case) -> None:
        if mask := case.mask():
            try:
                mask.tumour()
            except InputError:
                self.add(
                    case,
                    f"Its mask has the classes {sorted(mask.names.values())}, and it is unclear "
                    "which are tumour. Fill in tumour_classes with names or numbers, as in 3|4|5.",
                )

    def source(self, case: Case, source: Source, placeable: bool) -> None:
        file = READINGS if source.row else source.log.relative_to(self.folder).as_posix()
        log = self.present(file, source.row, "log", source.log)
        speech = self.present(file, source.row, "transcript", source.transcript)
        if not (log and placeable):
            return
        with self.noting(file, source.row):
            for reading in case.read(source if speech else replace(source, transcript=None)):
                if outside := speech_outside(reading):
                    message = (
                        f"{len(outside)} of {len(reading.utterances)} utterances are outside the "
                        f"{reading.duration_s:.0f} s recording, the first at "
                        f"{outside[0].start_s:.0f} s. Set offset_s to the log's time at which the "
                        "audio starts, or remove them from the transcript."
                    )
                    self.problems.append(Problem(file, source.row, message))

    def feature_kinds(self, settings: layout.Settings) -> None:
        """One model takes one kind of features, so list the cases that differ from most."""
        ours = f"to be made by {settings.encoder}"
        kinds = {
            case: ours if not kind or kind.endswith(f", by {settings.encoder}") else kind
            for case, kind in self.kinds.items()
        }
        for usual, _ in Counter(kinds.values()).most_common(1):
            for case in (case for case, kind in kinds.items() if kind != usual):
                self.add(
                    case,
                    f"Its features are {kinds[case]}, and most others are {usual}. Give every "
                    "case features of one encoder, or empty the features column to encode anew.",
                )


def _shortened(message: str, folder: Path) -> str:
    """Paths as the tables write them."""
    message = message.replace(f"{folder}{os.sep}", "")
    return message.replace(f"{folder.parent}{os.sep}", f"..{os.sep}")

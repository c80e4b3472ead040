"""A folder of cases. Opening one reads its tables and nothing else."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from pathattn_lib.cohorts import layout
from pathattn_lib.cohorts.case import Case as Case
from pathattn_lib.cohorts.case import Source
from pathattn_lib.errors import InputError
from pathattn_lib.readings.recording import SUFFIX, read_header
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.bag_files import load_bag
from pathattn_lib.slides.encoder import encode, load_encoder
from pathattn_lib.storage import NO_ROOM, whole_files

SHOWN_PROBLEMS = 10
SHOWCASE_STAND_INS = 3


class Cohort:
    """Slides with their reports, splits and readings, as they were when `open_cohort` ran.

    >>> cohort = pa.open_cohort("my cohort")
    >>> bags = (cohort.bag(case) for case in cohort.split("train"))
    """

    def __init__(
        self, folder: Path, settings: layout.Settings, cases: pd.DataFrame, readings: pd.DataFrame
    ) -> None:
        self.folder, self.settings = folder, settings
        self.name, self.note = settings.name or folder.name, settings.note
        self.findings = settings.findings
        self._cases, self._readings = cases, readings
        records = cases.to_dict("records")
        self.cases = [self._case(*pair) for pair in zip(cases.index, records, strict=True)]
        self._by_id = {case.slide_id: case for case in self.cases}

    def __repr__(self) -> str:
        sizes = [f"{n} {name}" for name in layout.SPLITS if (n := len(self.split(name)))]
        return f"Cohort '{self.name}': {', '.join(sizes)}. {self.note}".strip()

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[Case]:
        return iter(self.cases)

    def __getitem__(self, slide_id: str) -> Case:
        if slide_id not in self._by_id:
            raise InputError(f"Cohort '{self.name}' has no slide '{slide_id}'. See cohort.table.")
        return self._by_id[slide_id]

    @property
    def table(self) -> pd.DataFrame:
        """A copy of cases.csv without its empty columns, and the number of logs of each slide."""
        unused = [
            name
            for name, cells in self._cases.items()
            if name != "report" and (cells.isna() | (cells == "")).all()
        ]
        table = self._cases.drop(columns=unused).reset_index(drop=True)
        return table.assign(readings=[len(case.sources()) for case in self.cases])

    def split(self, name: str) -> list[Case]:
        if name not in layout.SPLITS:
            raise InputError(f"There is no split '{name}'. Use one of {', '.join(layout.SPLITS)}.")
        return [case for case in self.cases if case.split == name]

    def showcase(self) -> list[Case]:
        """Cases to look at: the showcase split, or else a few others. Those with readings win."""
        viewable = [case for case in self.cases if case.slide_path is not None]
        candidates = [case for case in viewable if case.has_readings] or viewable
        if chosen := [case for case in candidates if case.split == "showcase"]:
            return chosen
        held_out_first = ("val", "test", "train", "base")
        candidates.sort(key=lambda case: held_out_first.index(case.split))
        return candidates[:SHOWCASE_STAND_INS]

    def bag(self, case: Case | str) -> Bag:
        """The case's imported features, or else its slide's, encoded once into `features/`."""
        case = self[case] if isinstance(case, str) else case
        if case.features_path is not None:
            return load_bag(case.features_path, patch_px=case.patch_px)
        return encode(
            case.slide(),
            self.settings.encoder,
            patch_um=self.settings.patch_um,
            out_px=self.settings.out_px,
            cache=self.folder / "features",
        )

    def encode(
        self, cases: Iterable[Case] | None = None, *, list_failures: bool = True
    ) -> dict[str, str]:
        """Make every missing bag. Returns, and prints, why each slide that failed did so."""
        failures = {}
        for case in tqdm(self.cases if cases is None else cases, "Features", unit="slide"):
            try:
                self.bag(case)
            except (InputError, OSError) as error:
                if isinstance(error, OSError) and error.errno in NO_ROOM:
                    raise  # every other slide would be encoded in vain
                if case.features_path is None:
                    load_encoder(self.settings.encoder)  # if it is at fault, every slide would fail
                failures[case.slide_id] = str(error)
        for slide_id, reason in failures.items() if list_failures else ():
            tqdm.write(f"No features for {slide_id}: {reason}")
        return failures

    @property
    def stray_recordings(self) -> list[layout.Problem]:
        """The files in `readings/` that are damaged, or are of no slide in this cohort."""
        return self._sources[1]

    @cached_property
    def _sources(self) -> tuple[dict[str, list[Source]], list[layout.Problem]]:
        found = defaultdict(list)
        for row, cells in zip(self._readings.index, self._readings.to_dict("records"), strict=True):
            values = {name: cells[name] for name in layout.READING_COLUMNS}
            values |= {name: self._locate(cells[name]) for name in ("log", "transcript")}
            if values["log"] is not None:
                found[values.pop("slide_id")].append(Source(row=row, **values))

        listed = {source.log for sources in found.values() for source in sources}
        ids = {case.slide_path.stem: case.slide_id for case in self.cases if case.slide_path}
        ids |= {case.slide_id: case.slide_id for case in self.cases}
        strays = []
        for path in sorted(set(whole_files(self.folder / "readings", SUFFIX)) - listed):
            file = path.relative_to(self.folder).as_posix()
            try:
                name = read_header(path).slide
            except InputError as error:
                strays.append(layout.Problem(file, None, str(error)))
                continue
            if name in ids:
                found[ids[name]].append(Source(path))
            else:
                message = f"It records slide '{name}', which is not in cases.csv. Add that case."
                strays.append(layout.Problem(file, None, message))
        return dict(found), strays

    def _sources_of(self, slide_id: str) -> list[Source]:
        return self._sources[0].get(slide_id, [])

    def _locate(self, cell: str) -> Path | None:
        return self.settings.locate(self.folder, cell)

    def _case(self, row: int, cells: dict[Any, Any]) -> Case:
        width, height = cells["width_px"], cells["height_px"]
        return Case(
            slide_id=cells["slide_id"],
            patient=cells["patient"],
            split=cells["split"],
            report=cells["report"],
            question=cells["question"] or None,
            extra={name: cell for name, cell in cells.items() if name not in layout.CASE_COLUMNS},
            row=row,
            slide_path=self._locate(cells["slide"]),
            mask_path=self._locate(cells["mask"]),
            tumour_classes=tuple(filter(None, re.split(r"\s*\|\s*", cells["tumour_classes"]))),
            features_path=self._locate(cells["features"]),
            mpp=cells["mpp"] if cells["mpp"] > 0 else None,
            patch_px=round(cells["patch_px"]) if cells["patch_px"] > 0 else None,
            size=(round(width), round(height)) if width > 0 and height > 0 else None,
            settings=self.settings,
            sources=partial(self._sources_of, cells["slide_id"]),
        )


def open_cohort(folder: str | Path) -> Cohort:
    """Open a cohort folder. Faults inside its tables, such as a patient in two splits, are refused.

    `check_cohort` also looks into the files that the tables name.
    """
    folder = cohort_folder(folder)
    settings = layout.read_settings(folder)
    cases, problems = layout.read_cases(folder)
    readings, more = layout.read_readings(folder, set(cases["slide_id"]))
    if problems := problems + more:
        lines = "\n".join(map(str, problems[:SHOWN_PROBLEMS]))
        raise InputError(
            f"Cannot open the cohort {folder}:\n{lines}\n"
            f'`pathattn check "{folder}"` lists every problem.'
        )
    return Cohort(folder, settings, cases, readings)


def cohort_folder(folder: str | Path) -> Path:
    folder = Path(folder).expanduser().resolve()
    if not (folder / layout.CASES).is_file():
        raise InputError(
            f"{folder} is not a cohort: it has no {layout.CASES}. Check the path, or make a cohort "
            "with pa.create_cohort."
        )
    return folder

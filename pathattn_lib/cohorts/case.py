"""One slide of a cohort, with its report and readings. Files are read only when asked for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from pathattn_lib.cohorts.layout import Settings
from pathattn_lib.errors import InputError
from pathattn_lib.readings.load import load_reading, load_readings
from pathattn_lib.readings.reading import Reading
from pathattn_lib.readings.saliency import saliency
from pathattn_lib.readings.scanpath import Scanpath, scanpath
from pathattn_lib.slides.bag_files import load_bag
from pathattn_lib.slides.heatmap import Heatmap
from pathattn_lib.slides.masks import Mask, load_mask
from pathattn_lib.slides.slide import Slide, open_slide
from pathattn_lib.storage import file_digest, fingerprint

KEPT_MAPS = 256  # under 1 MB each, for a whole prostatectomy section
HASHED_BYTES = 2**22  # a larger file is known by its size and time


@dataclass(frozen=True)
class Source:
    """Where a reading is kept: a row of readings.csv, or a recording, which has no row."""

    log: Path
    row: int | None = None
    reader: str = ""
    expertise: str = ""
    log_slide: str = ""
    transcript: Path | None = None
    offset_s: float = 0.0
    simulated: bool = False
    columns: str = ""  # as in magnification=zoom|time_ms=t

    @property
    def headings(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self.columns.split("|") if pair)
        return {meaning.strip(): heading.strip() for meaning, _, heading in pairs}


@dataclass(frozen=True, eq=False)
class Case:
    """A row of cases.csv.

    >>> case = cohort.split("train")[0]
    >>> case.report, case.slide(), case.saliency("gleason")
    """

    slide_id: str
    patient: str
    split: str
    report: str = field(repr=False)
    question: str | None = field(repr=False)
    extra: dict[str, str] = field(repr=False)
    row: int = field(repr=False)
    slide_path: Path | None = field(repr=False)
    mask_path: Path | None = field(repr=False)
    tumour_classes: tuple[str, ...] = field(repr=False)
    features_path: Path | None = field(repr=False)
    mpp: float | None = field(repr=False)
    patch_px: int | None = field(repr=False)
    size: tuple[int, int] | None = field(repr=False)
    settings: Settings = field(repr=False)
    sources: Callable[[], list[Source]] = field(repr=False)
    _scanpaths: dict[bool, tuple[str, list[Scanpath]]] = field(default_factory=dict, repr=False)

    def slide(self) -> Slide:
        if self.slide_path is None:
            raise InputError(
                f"Case '{self.slide_id}' has no slide file. Name one in cases.csv, row {self.row}."
            )
        return open_slide(self.slide_path, mpp=self.mpp)

    def mask(self) -> Mask | None:
        if self.mask_path is None or not self.has_frame:
            return None
        return load_mask(self.mask_path, self.frame(), tumour=self.tumour_classes or None)

    @property
    def has_frame(self) -> bool:
        """Whether the slide's size and scale are known, as readings and masks need."""
        return self.slide_path is not None or self._outline is not None

    @property
    def has_readings(self) -> bool:
        return bool(self.sources()) and self.has_frame

    def readings(self) -> list[Reading]:
        if not self.has_readings:
            return []
        return [reading for source in self.sources() for reading in self.read(source)]

    def read(self, source: Source) -> list[Reading]:
        """The readings of this slide in one log; what readings.csv says of them wins."""
        options: dict[str, Any] = {
            "reader": source.reader,
            "expertise": source.expertise,
            "slide_id": source.log_slide or self.slide_id,
            "columns": source.headings,
        }
        frame = self.frame()
        if source.transcript is None:
            found = load_readings(source.log, frame, **options)
        else:
            found = [load_reading(source.log, frame, source.transcript, source.offset_s, **options)]
        return [
            replace(reading, slide=self.slide_id, simulated=source.simulated or reading.simulated)
            for reading in found
        ]

    def read_by(self, expertise: str | None) -> "Case":
        """This case with one reader of that expertise if it has any, and with None, unread."""
        theirs = []
        for source in self.sources() if expertise and self.has_readings else ():
            readings = self.read(source)  # one log can hold several readers
            theirs += [
                replace(source, reader=reading.reader) if len(readings) > 1 else source
                for reading in readings
                if reading.expertise == expertise
            ]
        return replace(self, sources=theirs[:1].copy, _scanpaths={})

    def scanpaths(self, labelled: bool = True) -> list[Scanpath]:
        """One for each reading. They are small and slow to make, so they are kept."""
        version = self.fingerprint
        if self._scanpaths.get(labelled, ("",))[0] != version:
            paths = [scanpath(reading, labelled=labelled) for reading in self.readings()]
            self._scanpaths[labelled] = version, paths
        return list(self._scanpaths[labelled][1])

    def saliency(self, finding: str | None = None) -> Heatmap | None:
        """The readers' merged map, or None without readings."""
        if not self.has_readings:
            return None
        kept = _saliency(self, self.fingerprint, finding)
        return replace(kept, values=kept.values.copy())

    @property
    def fingerprint(self) -> str:
        """Changes with the case's row, its encoder or any of its files, and not when moved."""
        weights = sorted(Path(self.settings.encoder).expanduser().glob("*.*"))  # of a local model
        return fingerprint(
            [self.slide_id, self.patient, self.report, self.question],
            [self.mpp, self.patch_px, self.size, self.tumour_classes],
            [self.settings.encoder, float(self.settings.patch_um), self.settings.out_px],
            [_stamp(path) for path in (self.slide_path, self.mask_path, self.features_path)],
            [_stamp(path) for path in weights],
            [
                (_stamp(s.log), _stamp(s.transcript), s.offset_s, s.reader, s.log_slide)
                + tuple(s.headings.items())
                for s in self.sources()
            ],
        )

    def frame(self) -> Slide:
        """The slide, or without its file a stand-in that has only its size and scale."""
        return self._outline or self.slide()

    @cached_property
    def _outline(self) -> Slide | None:
        if self.slide_path is not None:
            return None
        size, mpp = self.size, self.mpp
        if not (size and mpp) and self.features_path is not None:
            bag = load_bag(self.features_path, patch_px=self.patch_px)
            size, mpp = size or bag.slide_size, mpp or bag.mpp
        if not (size and mpp):
            return None
        return Slide(Path(f"{self.slide_id}.absent"), size, mpp, (0, 0, *size), None)


@lru_cache(KEPT_MAPS)
def _saliency(case: Case, version: str, finding: str | None) -> Heatmap:
    """Training asks for the same maps in every epoch. `version` only tells stale ones apart."""
    return saliency(case.scanpaths(), case.frame(), finding)


def _stamp(path: Path | None) -> tuple[str, int, int | str] | None:
    """Archives and container images keep a file's time to the second only, so no more is used."""
    if path is None or not path.exists():
        return None
    status = path.stat()
    if status.st_size > HASHED_BYTES or not path.is_file():
        return path.name, status.st_size, int(status.st_mtime)
    return path.name, status.st_size, file_digest(path)

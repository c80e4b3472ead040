"""Sorting a user's folders into rows for cases.csv and readings.csv."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from pathattn_lib.cohorts.matching import FEATURE_SUFFIXES, SlideNames, files_in, only, qupath_image
from pathattn_lib.cohorts.report_files import Report
from pathattn_lib.errors import InputError
from pathattn_lib.readings.load import logged_slides
from pathattn_lib.readings.speech import AUDIO_SUFFIXES, read_transcript
from pathattn_lib.slides.slide import SUFFIXES as SLIDE_SUFFIXES

MASK_SUFFIXES = (".geojson", ".json", ".xml", ".png", ".tif", ".tiff")
LOG_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".jsonl", ".ndjson")
TRANSCRIPT_SUFFIXES = (".vtt", ".srt", ".json", ".tsv", ".csv")  # Whisper writes several
_MASK_NAME = re.compile(r"[\W_](mask|labels?)$", re.IGNORECASE)

Row = dict[str, Any]
Place = str | Path | None


class Gathering:
    """The cases that some slides or features make, to which other files are then added.

    `left_out` has, by kind, whatever belongs to no case.
    """

    def __init__(self, slides: Place, features: Place, masks: Place) -> None:
        self.left_out: dict[str, list[str]] = defaultdict(list)
        self.cases: dict[str, Row] = {}
        self.readings: list[Row] = []
        self._add_slides(slides, masks)
        self._add_features(features)
        if not self.cases:
            raise InputError("A cohort needs slides or features. Pass a folder of either.")
        self._names = SlideNames(self.cases)
        taken = {case.get("slide") for case in self.cases.values()}
        found = [path for path in files_in(masks, MASK_SUFFIXES) if path not in taken]
        for slide_id, paths in self._by_slide("masks", found, masks).items():
            self.cases[slide_id]["mask"] = only(slide_id, "mask", [path for path, _ in paths])

    def add_reports(self, reports: Iterable[Report]) -> None:
        """A report that names only a patient is of each slide whose name starts with theirs."""
        for report in reports:
            name = report.get("slide_id") or report["patient"]
            slide_id = self._names.named(name)
            slide_ids = [slide_id] if slide_id else []
            if not report.get("slide_id") or (not slide_id and name.upper().startswith("TCGA-")):
                slide_ids = self._names.starting(name)
            if not slide_ids:
                self.left_out["reports"].append(name)
            for slide_id in slide_ids:
                self._set_report(self.cases[slide_id], report)

    def add_logs(self, logs: Place, transcripts: Place, columns: Mapping[str, str]) -> None:
        speech = files_in(transcripts, (*TRANSCRIPT_SUFFIXES, *AUDIO_SUFFIXES))
        paths = files_in(logs, LOG_SUFFIXES)
        only_logs = {path for path in {*paths} & {*speech} if not _is_transcript(path)}
        speech = [path for path in speech if path not in only_logs]
        # Where Whisper writes all its formats, it adds the words alone.
        formats = Counter(path.with_suffix(".txt") for path in speech)
        paths = sorted({path for path in paths if formats[path] < 3} - {*speech})
        for path in tqdm(paths, "Logs", delay=2):
            if (image := qupath_image(path)) is None:
                self._add_log(path, self._names.within(path, _root(logs)), columns)
            elif path.parent.name == "recordings":
                slide_id = self._names.named(image)
                self._add_log(path, (slide_id, path.stem) if slide_id else None, {})
        if columns and not any(row["columns"] for row in self.readings):
            raise InputError(
                f"No log can be read with columns={dict(columns)}. Give one of them to "
                "pa.load_reading with these columns, which says why."
            )

        written = {path.stem for path in speech if path.suffix.lower() not in AUDIO_SUFFIXES}
        if audio := [path.name for path in speech if path.stem not in written]:
            self.left_out["audio files (transcribe them first)"] = audio
        speech = [path for path in speech if path.suffix.lower() not in AUDIO_SUFFIXES]
        rows = defaultdict(list)
        for row in self.readings:
            rows[row["slide_id"]].append(row)
        for slide_id, files in self._by_slide("transcripts", speech, transcripts).items():
            self._add_speech(slide_id, rows[slide_id], files)

    def _add_slides(self, slides: Place, masks: Place) -> None:
        found: dict[str, list[Path]] = defaultdict(list)
        apart = masks is not None and not _root(slides).is_relative_to(_root(masks))
        for path in files_in(slides, SLIDE_SUFFIXES):
            if _MASK_NAME.search(path.stem) or (apart and path.is_relative_to(_root(masks))):
                continue
            if path.suffix.lower() == ".dcm" and path.parent != _root(slides):
                found[path.parent.name] = found[path.parent.name] or [path]  # a file for each level
            else:
                found[path.stem].append(path)
        for slide_id, paths in found.items():
            path = only(slide_id, "slide", paths, SLIDE_SUFFIXES)  # a scan before its thumbnail
            self.cases[slide_id] = {"slide_id": slide_id, "slide": path}

    def _add_features(self, features: Place) -> None:
        names, found = SlideNames(self.cases), defaultdict(list)
        for path in files_in(features, FEATURE_SUFFIXES):
            if path.parent.name != "patches":  # CLAM's and TRIDENT's coordinates
                found[names.named(path.stem) or path.stem].append(path)
        for slide_id, paths in found.items():
            case = self.cases.setdefault(slide_id, {"slide_id": slide_id})
            case["features"] = only(slide_id, "features", paths, FEATURE_SUFFIXES)

    def _by_slide(
        self, kind: str, paths: Sequence[Path], place: Place
    ) -> dict[str, list[tuple[Path, str]]]:
        found = defaultdict(list)
        for path in paths:
            if match := self._names.within(path, _root(place)):
                found[match[0]].append((path, match[1]))
            else:
                self.left_out[kind].append(path.name)
        return found

    def _set_report(self, case: Row, report: Report) -> None:
        for column, cell in report.items():
            if column in ("slide_id", "slide", "features", "mask") or cell == "":
                continue
            if case.setdefault(column, cell) != cell:
                raise InputError(
                    f"The reports give slide '{case['slide_id']}' two values of '{column}': "
                    f"{str(case[column])[:60]!r} and {str(cell)[:60]!r}. Keep one row for it."
                )

    def _add_log(
        self, path: Path, by_name: tuple[str, str] | None, columns: Mapping[str, str]
    ) -> None:
        """What a log says of its slides and readers wins over what its file's name suggests."""
        logged, explained, fault = {"": [""]}, "", ""
        is_table = "json" not in path.suffix.lower()
        for headings in (columns, {}) if columns and is_table else ({},):
            try:
                logged, fault = logged_slides(path, headings), ""
            except InputError as error:  # if its name gives a slide, the check will report this
                fault = f"({error})"
            else:
                explained = "|".join(map("=".join, headings.items()))
                break
        by_name = by_name if len(logged) == 1 else None
        for log_slide, readers in logged.items():
            slide_id = self._names.named(log_slide) or (by_name[0] if by_name else None)
            if slide_id is None:
                self.left_out["logs"].append(f"{path.name} {log_slide or fault}".strip())
                continue
            if not all(readers):
                readers = [by_name[1] if by_name and len(readers) == 1 else ""]
            alias = "" if log_slide == slide_id else log_slide
            row = {"slide_id": slide_id, "log": path, "log_slide": alias, "columns": explained}
            self.readings += [row | {"reader": reader} for reader in readers]

    def _add_speech(self, slide_id: str, rows: list[Row], paths: list[tuple[Path, str]]) -> None:
        by_reader = defaultdict(list)
        for path, reader in paths:
            by_reader[reader.casefold()].append(path)
        for reader, files in by_reader.items():
            path = only(slide_id, "transcript", files, TRANSCRIPT_SUFFIXES)
            fitting = [row for row in rows if row["log"].stem == path.stem]
            if len(fitting) != 1:
                fitting = [row for row in rows if row["reader"].casefold() == reader]
            if len(rows) == len(by_reader) == 1 and not (reader and rows[0]["reader"]):
                fitting = rows
            if len(fitting) == 1 and "transcript" not in fitting[0]:
                fitting[0]["transcript"] = path
            else:
                self.left_out["transcripts"].append(path.name)


def _is_transcript(path: Path) -> bool:
    try:
        read_transcript(path)
    except InputError:
        return False
    return True


def _root(place: Place) -> Path:
    path = Path(place or "").expanduser().resolve()
    return path.parent if path.is_file() else path

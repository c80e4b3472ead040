"""One door for every kind of viewer log: tell the format, pick the readings, check the fit."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from pathattn_lib.errors import InputError
from pathattn_lib.readings.exports import read_camicroscope, read_pat
from pathattn_lib.readings.reading import MAX_DWELL_S, Reading
from pathattn_lib.readings.recording import FORMAT, SUFFIX, read_header, read_recording
from pathattn_lib.readings.sources import MAX_LOG_MB, Log, check_file, reading_as
from pathattn_lib.readings.speech import add_speech
from pathattn_lib.readings.tables import read_log_table, refuse_fused_rows
from pathattn_lib.slides.slide import Slide
from pathattn_lib.spreadsheets import folded


def load_reading(
    path: str | Path,
    slide: Slide | None = None,
    transcript: str | Path | None = None,
    offset_s: float = 0,
    *,
    reader: str = "",
    expertise: str = "",
    slide_id: str | None = None,
    columns: Mapping[str, str] | None = None,
    model: str | Path | None = None,
) -> Reading:
    """The one reading of `slide` in a log, with its speech. See `load_readings` for the options.

    `transcript` is WebVTT, SRT or Whisper's JSON or TSV, or else audio for the Whisper `model`
    to transcribe. `offset_s` is the log's time at which the audio or transcript starts.

    >>> load_reading("tracking.tsv", slide, transcript="voice.vtt", offset_s=2.5)
    """
    found = load_readings(
        path, slide, reader=reader, expertise=expertise, slide_id=slide_id, columns=columns
    )
    if len(found) > 1:
        raise InputError(
            f"{path} holds {len(found)} readings of this slide, by "
            f"{_listed(each.reader for each in found)}. Choose with reader=, or take them all "
            "with load_readings."
        )
    return add_speech(found[0], transcript, offset_s, model=model) if transcript else found[0]


def load_readings(
    path: str | Path,
    slide: Slide | Sequence[Slide] | Mapping[str, Slide] | None = None,
    *,
    reader: str = "",
    expertise: str = "",
    slide_id: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> list[Reading]:
    """Every reading that a log holds of one slide, or of several.

    The log is one of our recordings (which needs no slide), QuPath's view tracking, a
    caMicroscope export, PAT scanpaths, or a CSV or Excel table. Slides are matched by name; where
    the log knows them by other ids, give `slide_id`, or a dictionary from id to slide. `reader`
    chooses among the log's readers, or names its only one. `columns` says what a table's
    headings mean, as in `{"time_ms": "t", "magnification": "zoom"}`.

    >>> load_readings("log.json", {"5f1a": first_slide, "5f1b": second_slide})
    """
    path = Path(path).expanduser()
    head = _head(path)
    if _is_recording(path, head):
        found = [read_recording(path)]
        if slide is not None:
            _check_fit(
                found[0], _match([found[0].slide], slide, slide_id, path)[found[0].slide], path
            )
    elif slide is None:
        raise InputError(f"{path} is not a pathattn recording, so it needs its slide: pass slide=.")
    else:
        logs = _read_logs(path, head, columns or {})
        ids = [log.slide_id for log in logs]
        slides = _match(ids, slide, slide_id, path, opaque=_is_export(path, head))
        chosen = [(log, slides[log.slide_id]) for log in logs if log.slide_id in slides]
        if reader and len({log.reader for log in logs}) > 1:
            chosen = _of_reader(chosen, reader, path)
        found = [_place(log, on, path) for log, on in chosen]
    if not reader and not expertise:
        return found
    return [
        replace(each, reader=str(reader) or each.reader, expertise=expertise or each.expertise)
        for each in found
    ]


def logged_slides(
    path: str | Path, columns: Mapping[str, str] | None = None
) -> dict[str, list[str]]:
    """The slides that a log names, each with its readers. A name that it leaves out is empty.

    >>> logged_slides("log.json")
    {'5f1a': ['ada', 'ben'], '5f1b': ['ada']}
    """
    path = Path(path).expanduser()
    head = _head(path)
    if _is_recording(path, head):
        header = read_header(path)
        return {header.slide: [header.reader]}
    readers: dict[str, list[str]] = {}
    for slide_id, reader in dict.fromkeys(
        (log.slide_id, log.reader) for log in _read_logs(path, head, columns or {})
    ):
        readers.setdefault(slide_id, []).append(reader)
    return readers


def _head(path: Path) -> str:
    check_file(path, MAX_LOG_MB)
    with path.open("rb") as file:
        start = file.read(1 << 16)
    return start.decode(json.detect_encoding(start), errors="replace").lstrip()


def _is_recording(path: Path, head: str) -> bool:
    return path.name.lower().endswith(SUFFIX) or f'"{FORMAT}"' in head


def _is_export(path: Path, head: str) -> bool:
    return path.suffix.lower() == ".json" or bool(re.match(r'(\[\s*)?\{\s*"', head))


def _read_logs(path: Path, head: str, columns: Mapping[str, str]) -> list[Log]:
    if not _is_export(path, head):
        refuse_fused_rows(path, head)
        return read_log_table(path, columns)
    stat = path.stat()
    read = _read_export if stat.st_size > 1e6 else _read_export.__wrapped__
    return read(path.resolve(), '"M"' in head, (stat.st_mtime_ns, stat.st_size))


@lru_cache(maxsize=4)
def _read_export(path: Path, is_pat: bool, stamp: tuple[int, int]) -> list[Log]:
    """Remembered by `stamp`, because a cohort asks one large export for slide after slide."""
    return read_pat(path) if is_pat else read_camicroscope(path)


def _match(
    logged: list[str],
    slides: Slide | Sequence[Slide] | Mapping[str, Slide],
    slide_id: str | None,
    path: Path,
    opaque: bool = False,
) -> dict[str, Slide]:
    """The slide for each id in the log that is wanted. `opaque` ids may be a database's own."""
    ids = dict.fromkeys(logged)
    if not ids:
        raise InputError(f"{path} holds no viewports. Export it again.")
    asked = "these slides"
    if isinstance(slides, Mapping):
        wanted = {str(key): slide for key, slide in slides.items() if str(key) in ids}
    elif isinstance(slides, Sequence):
        named = {_stem(slide.name): slide for slide in slides}
        wanted = {key: named[_stem(key)] for key in ids if _stem(key) in named}
    elif slide_id is not None and str(slide_id) in ids:
        wanted = {str(slide_id): slides}
    else:
        asked = f"the slide {slide_id or slides.name!r}"
        wanted = {key: slides for key in ids if _stem(key) == _stem(slides.name)}
        barcodes = all(name.startswith("TCGA-") for name in (slides.name, *ids))
        if len(ids) == 1 and ("" in ids or (opaque and not barcodes)):
            wanted = dict.fromkeys(ids, slides)
    if not wanted:
        raise InputError(
            f"{path} has no reading of {asked}. Its slides are {_listed(ids)}. Say which is which "
            "with slide_id=, or give load_readings a dictionary from those ids to slides."
        )
    return wanted


def _stem(name: str) -> str:
    """A slide's name without a file ending, or without the UUID that follows a TCGA barcode."""
    name = folded(name)
    return name.split(".")[0] if name.startswith("tcga-") else re.sub(r"\.[a-z]{3,7}$", "", name)


def _of_reader(chosen: list[tuple[Log, Slide]], reader: str, path: Path) -> list[tuple[Log, Slide]]:
    if theirs := [(log, slide) for log, slide in chosen if log.reader == str(reader)]:
        return theirs
    raise InputError(
        f"{path} has no reading of this slide by {reader!r}. Use one of its readers: "
        f"{_listed(log.reader for log, _ in chosen)}."
    )


def _place(log: Log, slide: Slide, path: Path) -> Reading:
    with reading_as(path, "a viewer log"), np.errstate(all="ignore"):  # Reading refuses inf and NaN
        reading = Reading(
            log.viewports(slide),
            slide=slide.name,
            reader=log.reader,
            expertise=log.expertise,
            timed=log.timed,
        )
    _check_fit(reading, slide, path)
    return reading


def _check_fit(reading: Reading, slide: Slide, path: Path) -> None:
    """Readers do stray past the edge, but not for most of a reading."""
    power = reading.viewports["magnification"].median()
    if not 0.15 < power < 400:
        raise InputError(
            f"{path} has a typical magnification of {power:.2g}x, at which no one reads a slide. "
            "Check the unit of its zoom, and the slide's mpp."
        )
    centre = reading.viewports[["x", "y"]].to_numpy()
    slack = reading.viewports[["width", "height"]].to_numpy() / 4
    off = ((centre < -slack) | (centre > slide.size + slack)).any(axis=1)
    share = np.average(off, weights=np.clip(reading.held_s(), 1e-3, MAX_DWELL_S))
    if share > 0.5:
        x, y = np.median(centre[off], axis=0)
        raise InputError(
            f"{path} does not fit the slide {slide.name}: {share:.0%} of the reading is off it, "
            f"around ({x:,.0f}, {y:,.0f}), and the slide is {slide.size[0]:,} x {slide.size[1]:,} "
            "pixels. Check that the log is of this scan, and in full-resolution pixels."
        )


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - 8} more" if len(distinct) > 8 else ""
    return ", ".join(repr(name) for name in distinct[:8]) + more

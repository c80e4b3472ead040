"""Our own format for a reading: one versioned JSON file, with its audio beside it."""

import filecmp
import shutil
from pathlib import Path

import msgspec
import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.readings.reading import COLUMNS, Mark, Reading, Utterance
from pathattn_lib.readings.sources import MAX_LOG_MB, check_file, json_text, reading_as
from pathattn_lib.storage import atomic, check_version

SUFFIX = ".reading.json"
FORMAT = "pathattn-reading"
VERSION = 1


class Header(msgspec.Struct):
    format: str
    version: object
    slide: str = ""
    reader: str = ""


class _Recording(Header, kw_only=True, forbid_unknown_fields=True):
    expertise: str = ""
    simulated: bool = False
    timed: bool = True
    audio: str | None = None
    audio_offset_s: float = 0.0
    utterances: tuple[Utterance, ...] = ()
    marks: tuple[Mark, ...] = ()
    viewports: dict[str, list[float]]


def save_reading(reading: Reading, path: str | Path, overwrite: bool = False) -> Path:
    """Write a reading to a `*.reading.json` file. Audio that lies elsewhere is copied beside it.

    >>> save_reading(reading, "readings/slide_1.ada.reading.json")
    """
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or pass overwrite=True.")
    stored = _Recording(
        format=FORMAT,
        version=VERSION,
        slide=reading.slide,
        reader=reading.reader,
        expertise=reading.expertise,
        simulated=reading.simulated,
        timed=reading.timed,
        audio=_keep_audio(Path(reading.audio), path) if reading.audio else None,
        audio_offset_s=reading.audio_offset_s,
        utterances=reading.utterances,
        marks=reading.marks,
        viewports={column: reading.viewports[column].tolist() for column in COLUMNS},
    )
    with atomic(path) as scratch:
        scratch.write_bytes(msgspec.json.encode(stored, enc_hook=lambda number: number.item()))
    return path


def read_header(path: Path) -> Header:
    """Whose recording this is, and of which slide, without building its viewports."""
    check_file(path, MAX_LOG_MB)
    with reading_as(path, "a pathattn recording"):
        header = msgspec.json.decode(json_text(path), type=Header)
    check_version(path, header.version, VERSION)
    return header


def read_recording(path: Path) -> Reading:
    """The reading in one of our own files."""
    read_header(path)
    with reading_as(path, "a pathattn recording"):
        stored = msgspec.json.decode(json_text(path), type=_Recording)
        if len({len(values) for values in stored.viewports.values()}) > 1:
            raise InputError("Its viewport columns differ in length. Copy the file again.")
        if stored.audio and Path(stored.audio).name != stored.audio:
            raise InputError(f"Its audio, {stored.audio!r}, must name a file in the same folder.")
        fields = msgspec.structs.asdict(stored)
        del fields["format"], fields["version"]
        fields["viewports"] = pd.DataFrame(stored.viewports)
        fields["audio"] = path.parent / stored.audio if stored.audio else None
        return Reading(**fields)


def _keep_audio(audio: Path, recording: Path) -> str | None:
    """The name of the audio beside `recording`; none if the reader has deleted their voice."""
    if audio.parent.resolve() == recording.parent.resolve():
        return audio.name
    if not audio.is_file():
        return None
    copy = recording.with_name(recording.name.removesuffix(SUFFIX) + audio.suffix)
    if not copy.exists():
        with atomic(copy) as scratch:
            shutil.copyfile(audio, scratch)
    elif not filecmp.cmp(audio, copy, shallow=False):
        raise InputError(f"{copy} holds other audio. Save the reading under another name.")
    return copy.name

"""Transcripts (WebVTT, SRT, Whisper's JSON and TSV) and audio, set on a reading's clock."""

import html
import json
import re
from dataclasses import replace
from pathlib import Path

import msgspec

from pathattn_lib.errors import InputError
from pathattn_lib.readings.reading import Reading, Utterance
from pathattn_lib.readings.sources import check_file, reading_as
from pathattn_lib.spreadsheets import numbers, read_table, read_text

MAX_TRANSCRIPT_MB = 50
SLACK_S = 2.0  # speech this close to a log's ends still belongs to it
AUDIO_SUFFIXES = (
    *(".wav", ".mp3", ".m4a", ".aac", ".flac", ".ogg", ".oga", ".opus", ".wma", ".aif", ".aiff"),
    *(".webm", ".weba", ".mp4", ".mov", ".mkv"),
)
_STAMP = r"(?:(\d{1,3}):)?([0-5]?\d):([0-5]\d)[.,](\d{3})"
_TIMING = re.compile(rf"{_STAMP}\s*-->\s*{_STAMP}(?:\s+\w+:\S+)*")
_LIKE_TIMING = re.compile(r"-->|^[\d:]*\d:\d\d[.,]\d|\d:\d\d[.,]\d{3}\W+\d")
_TAG = re.compile(r"</?[A-Za-z\d][^<>]{0,200}>|\{\\[^{}]{0,50}\}")
_NOT_A_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)\b")


class _Segment(msgspec.Struct):
    start: float
    end: float
    text: str


class _Whisper(msgspec.Struct):
    segments: list[_Segment]


def add_speech(
    reading: Reading,
    transcript: str | Path,
    offset_s: float = 0,
    *,
    model: str | Path | None = None,
) -> Reading:
    """The reading with the speech of a transcript, or of audio that a Whisper `model` hears.

    `offset_s` is the log's time at which the transcript's own clock starts.

    >>> add_speech(reading, "voice.m4a", offset_s=-3.0, model="openai/whisper-base")
    """
    path = Path(transcript).expanduser()
    if path.suffix.lower() not in AUDIO_SUFFIXES:
        reading = replace(reading, utterances=read_transcript(path, offset_s))
    elif model is None:
        raise InputError(
            f"{path} is audio. Name the Whisper model that should transcribe it on this machine, "
            "as in model='openai/whisper-base', or give a transcript."
        )
    else:
        from pathattn_lib.readings.transcribe import transcribe

        spoken = transcribe(path, model, offset_s)
        reading = replace(reading, utterances=spoken, audio=path, audio_offset_s=offset_s)
    if spoken := reading.utterances:
        if not reading.timed:
            raise InputError(f"{path} cannot label a log that has no times. Leave it out.")
        if len(speech_outside(reading)) == len(spoken):
            first, last = reading.viewports["time_s"].iloc[[0, -1]]
            raise InputError(
                f"{path}: all the speech ({spoken[0].start_s:.1f} to {spoken[-1].end_s:.1f} s) is "
                f"outside the recording ({first:.1f} to {last:.1f} s). Set offset_s to the log's "
                "time at which the audio starts, or check that the two belong together."
            )
    return reading


def speech_outside(reading: Reading) -> list[Utterance]:
    """The utterances that end before the log starts, or start after it ends."""
    first, last = reading.viewports["time_s"].iloc[0] - SLACK_S, reading.duration_s + SLACK_S
    return [said for said in reading.utterances if said.end_s < first or said.start_s > last]


def read_transcript(path: str | Path, offset_s: float = 0) -> tuple[Utterance, ...]:
    """The utterances of a transcript, in order. A caption repeated for each word counts once."""
    path = Path(path)
    if path.suffix.lower() == ".srt" and path.is_file() and not path.stat().st_size:
        return ()  # what Whisper writes for silence
    check_file(path, MAX_TRANSCRIPT_MB)
    with reading_as(path, "Whisper's JSON, which has segments with start, end and text"):
        text = read_text(path)
        if path.suffix.lower() == ".json" or text.lstrip().startswith("{"):
            stored = json.loads(text, parse_int=float)  # msgspec refuses Whisper's NaN scores
            segments = msgspec.convert(stored, _Whisper, strict=False).segments
        elif path.suffix.lower() in (".vtt", ".srt") or "-->" in text:
            segments = _cues(text, path)
        else:
            segments = _table_rows(path, quoted=path.suffix.lower() == ".csv" or text[:1] == '"')
        spoken: list[Utterance] = []
        for segment in sorted(segments, key=lambda segment: segment.start):
            words = " ".join(segment.text.split())
            said = Utterance(segment.start + offset_s, segment.end + offset_s, words)
            if spoken and spoken[-1].text == words and said.start_s - spoken[-1].end_s < 0.05:
                spoken[-1] = replace(spoken[-1], end_s=max(said.end_s, spoken[-1].end_s))
            elif words:
                spoken.append(said)
    return tuple(spoken)


def _cues(text: str, path: Path) -> list[_Segment]:
    """The cues of WebVTT or SRT.

    Subtitle libraries are built to play whatever they can, so they skip a damaged time or add
    its words to the cue before. Here that would label the wrong tissue.
    """
    cues: list[tuple[float, float, list[str]]] = []
    lines = [line.strip() for line in text.split("\n")]
    words: list[str] | None = None  # where the lines of the block under way go
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        if timing := _TIMING.fullmatch(line):
            words = []
            cues.append((_seconds(*timing.groups()[:4]), _seconds(*timing.groups()[4:]), words))
        elif not line:
            words = None
        elif words is None and _NOT_A_CUE.match(line):
            words = []
        elif "-->" in following and (words is None or line.isdigit()):
            continue  # the next cue's number or name
        elif words is not None and not _LIKE_TIMING.search(_TAG.sub("", line)):
            words.append(line)
        else:
            raise InputError(
                f"{path}, line {number}: expected times such as 00:01:02.500 --> 00:01:04.000, "
                f"and found {line[:60]!r}. Correct it, or export the transcript again."
            )
    return [
        _Segment(start, end, html.unescape(_TAG.sub("", " ".join(words))))
        for start, end, words in cues
    ]


def _seconds(hours: str | None, minutes: str, seconds: str, thousandths: str) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds) + int(thousandths) / 1000


def _table_rows(path: Path, quoted: bool) -> list[_Segment]:
    """Whisper's TSV, in milliseconds, or a table whose headings say that it is in seconds."""
    headings = {"start": ("start_s", "start_ms"), "end": ("end_s", "end_ms"), "text": ()}
    frame = read_table(path, headings, required=tuple(headings), quoted=quoted)
    start, end = numbers(frame, "start", path), numbers(frame, "end", path)
    if not re.search(r"[\W_]s\W*$", frame.attrs["headings"]["start"], re.IGNORECASE):
        if len(start) and ((start % 1).any() or (end % 1).any() or (end - start).max() < 100):
            raise InputError(
                f"{path}: Whisper's start and end are whole milliseconds, and these are not. "
                "If they are seconds, name the columns start_s and end_s."
            )
        start, end = start / 1000, end / 1000
    return list(map(_Segment, start.tolist(), end.tolist(), frame["text"]))

"""Audio as 16 kHz samples on its own clock, and the stretches of it in which someone speaks."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from pathattn_lib.errors import InputError
from pathattn_lib.readings.sources import check_file

RATE = 16_000
MAX_AUDIO_MB = 4000
MAX_HOURS = 4
STEP_S = 0.02
PAUSE_S = 0.7  # a shorter silence is part of a sentence
LONGEST_S = 25.0  # Whisper hears 30 s at a time
# Containers that hold their own sound. FFmpeg also opens playlists, which name other files.
_CONTAINERS = "wav,w64,mp3,aac,flac,ogg,asf,aiff,matroska,webm,mov,mp4,m4a"
_STEP, _FRAME, _FFT = 320, 640, 1024


def decode_audio(path: Path) -> np.ndarray:
    """Mono int16 samples. Gaps in the stream become silence; a cut-off file gives what it has."""
    check_file(path, MAX_AUDIO_MB)
    try:
        with (
            path.open("rb") as file,
            av.open(
                file, "r", options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore"
            ) as container,
        ):
            guessed = container.format.name in ("mp3", "aac")  # FFmpeg goes by their bit rate
            stated_s = 0 if guessed else (container.duration or 0) / av.time_base
            _check_length(path, stated_s)
            samples = _samples(container, path) if container.streams.audio else np.empty(0)
    except (av.FFmpegError, OSError) as error:
        raise InputError(
            f"{path} cannot be read as audio ({error.strerror}). Copy it again, or save it as WAV."
        ) from error
    if not len(samples):
        raise InputError(f"{path} holds no sound that can be read. Copy or record it again.")
    if len(samples) / RATE < stated_s - 2:
        warnings.warn(
            f"{path} is cut off or damaged: {len(samples) / RATE:.0f} of its {stated_s:.0f} s "
            "could be read.",
            stacklevel=3,
        )
    return samples


def speech_spans(samples: np.ndarray) -> list[tuple[float, float]]:
    """The start and end, in seconds, of each stretch of voice.

    A voice is louder than the room was in the seconds around it, and has a pitch. Fans, hum and
    hiss fail the first test; clicks, keys and rustling fail the second.
    """
    if len(samples) < _FRAME:
        return []
    frames = sliding_window_view(samples, _FRAME)[::_STEP]
    blocks = np.array_split(frames, len(frames) // 4096 + 1)
    level_db, pitched = np.concatenate([_measure(block) for block in blocks], axis=1)
    room_db = ndimage.grey_opening(ndimage.uniform_filter1d(level_db, 5), _steps(4.0))
    loud = level_db > np.maximum(room_db + 3, 10)
    voiced = ndimage.binary_opening(loud & (pitched > 0.4), np.ones(3))
    sounding = loud & ndimage.maximum_filter1d(voiced, _steps(0.5))  # consonants flank vowels
    joined = ndimage.grey_closing(sounding, _steps(PAUSE_S), mode="constant") | sounding
    return [
        (start * STEP_S, (end + 1) * STEP_S)
        for (span,) in ndimage.find_objects(ndimage.label(joined)[0])
        if voiced[span].sum() >= _steps(0.12)
        for start, end in _split(span.start, span.stop, level_db)
    ]


def _samples(container: av.container.InputContainer, path: Path) -> np.ndarray:
    resampler = av.AudioResampler("s16", "mono", RATE)
    parts, origin_s, reached_s = [np.empty(0, np.int16)], None, 0.0
    for frame in _frames(container):
        if frame.time is not None:
            origin_s = frame.time if origin_s is None else origin_s
            if (gap_s := frame.time - origin_s - reached_s) > 0.1:
                reached_s += gap_s
                _check_length(path, reached_s)
                parts.append(np.zeros(round(gap_s * RATE), np.int16))
        reached_s += frame.samples / frame.sample_rate
        _check_length(path, reached_s)
        frame.pts = None
        try:
            parts += [part.to_ndarray()[0] for part in resampler.resample(frame)]
        except ValueError:  # the rate or the channels changed, as when a headset is plugged in
            resampler = av.AudioResampler("s16", "mono", RATE)
            parts += [part.to_ndarray()[0] for part in resampler.resample(frame)]
    return np.concatenate(parts)


def _frames(container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
    stream = container.streams.audio[0]
    for packet in container.demux(stream):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:  # half a packet; the next one's time keeps the clock right
            continue


def _check_length(path: Path, seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise InputError(
            f"{path} is longer than the limit of {MAX_HOURS} hours. Cut it into a file a slide."
        )


def _steps(seconds: float) -> int:
    return round(seconds / STEP_S)


def _measure(frames: np.ndarray) -> np.ndarray:
    """[2, n]: each frame's level in the speech band, and how strongly it repeats at a pitch."""
    window = np.hanning(_FRAME).astype(np.float32)
    hertz = fft.rfftfreq(_FFT, 1 / RATE)
    power = np.abs(fft.rfft(frames * window, _FFT)) ** 2 * ((hertz > 150) & (hertz < 4000))
    level_db = 10 * np.log10(power.sum(axis=1) * 2 / (_FFT * window @ window) + 1)
    lags = slice(RATE // 400, RATE // 65)
    # The root flattens the spectrum, so that a thud's one resonance does not pass for a pitch.
    echo = fft.irfft(np.sqrt(power) * (hertz < 1500))
    taper = fft.irfft(np.abs(fft.rfft(window, _FFT)) ** 2)
    pitched = (echo[:, lags] / taper[lags]).max(axis=1) * taper[0] / (echo[:, 0] + 1e-9)
    return np.stack([level_db, pitched])


def _split(start: int, end: int, level_db: np.ndarray) -> Iterator[tuple[int, int]]:
    """Cut unbroken speech at its quietest moments, into pieces that Whisper can hear whole."""
    longest = _steps(LONGEST_S)
    while end - start > longest:
        window = ndimage.uniform_filter1d(level_db[start + longest // 2 : start + longest], 10)
        cut = start + longest // 2 + int(window.argmin())
        yield start, cut - 1
        start = cut
    yield start, end

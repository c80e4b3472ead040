import shutil
import subprocess
from fractions import Fraction

import av
import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

import pathattn_lib as pa
from pathattn_lib.readings.audio import RATE, decode_audio, speech_spans
from tests.readings.viewings import blank_slide, jumps, written

SCRIPT = {5: "There is perineural invasion here.", 170: "No tumor at the inked margin."}


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    """The samples of each line of the script, by the second at which it is said."""
    if not shutil.which("espeak-ng"):
        pytest.skip("needs espeak-ng to synthesise speech")
    path, spoken = tmp_path_factory.mktemp("voice") / "line.wav", {}
    for start_s, text in SCRIPT.items():
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "145", "-w", path, text], check=True)
        spoken[start_s] = np.trim_zeros(decode_audio(path))
    return spoken


def room(voices, seconds, hiss=20, gain=0.4):
    """The voices over hiss and mains hum, with typing from 10 s and a rustle at 14 s."""
    rng, time_s = np.random.default_rng(0), np.arange(seconds * RATE) / RATE
    sound = signal.lfilter([1], [1, -0.9], rng.normal(0, hiss, len(time_s)))
    sound += hiss * np.sin(2 * np.pi * 150 * time_s)
    for start in range(10 * RATE, 13 * RATE, 2400):
        sound[start : start + 200] += rng.normal(0, 5000, 200) * np.exp(-np.arange(200) / 40)
    sound[14 * RATE : 16 * RATE] += rng.normal(0, 2000, 2 * RATE)
    for start_s, voice in voices.items():
        sound[start_s * RATE :][: len(voice)] += voice * gain
    return sound.astype(np.int16)


def true_spans(voices):
    return [(start_s, start_s + len(voice) / RATE) for start_s, voice in voices.items()]


def write_webm(path, samples, skip_s=(0, 0)):
    """Opus in a live WebM with no length in its header, as a browser's recorder writes it."""
    with av.open(str(path), "w", options={"live": "1"}) as container:
        stream = container.add_stream("libopus", rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate, frame.pts, frame.time_base = RATE, 0, Fraction(1, RATE)
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            if not skip_s[0] < packet.pts * packet.time_base < skip_s[1]:
                container.mux(packet)
    return path


@pytest.mark.parametrize(("hiss", "gain"), [(0, 0.9), (150, 0.4), (2, 0.02)])
def test_voices_are_found_in_silence_noise_or_a_faint_recording(voices, hiss, gain):
    early = {5: voices[5], 20: voices[170]}
    np.testing.assert_allclose(
        speech_spans(room(early, 25, hiss, gain)), true_spans(early), atol=0.3
    )


def test_unbroken_speech_is_cut_into_pieces_that_whisper_can_hear(voices):
    spans = np.array(speech_spans(np.tile(voices[5], 30)))
    assert np.diff(spans).max() < 29
    assert np.diff(spans).sum() == pytest.approx(30 * len(voices[5]) / RATE, abs=0.5)


def test_a_cut_off_webm_with_a_gap_keeps_its_clock(tmp_path, voices):
    early = {5: voices[5]}
    path = write_webm(tmp_path / "voix é.webm", room(early, 20), skip_s=(1, 3))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    samples = decode_audio(path)
    assert 8 < len(samples) / RATE < 19
    np.testing.assert_allclose(speech_spans(samples), true_spans(early), atol=0.3)


def test_damaged_audio_is_read_as_far_as_it_goes_or_refused_by_name(tmp_path):
    path = write_webm(tmp_path / "voice.webm", room({}, 16)[: 2 * RATE])
    data, rng = path.read_bytes(), np.random.default_rng(0)
    for at in [*range(0, 700, 35), *rng.integers(len(data), size=10)]:
        for damaged in (data[:at], data[:at] + rng.bytes(20) + data[at + 20 :]):
            path.write_bytes(damaged)
            try:
                assert len(decode_audio(path))
            except pa.InputError as error:
                assert "voice.webm" in str(error)


def test_audio_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("pathattn_lib.readings.audio.MAX_HOURS", 0.001)
    with pytest.raises(pa.InputError, match="longer than the limit"):
        decode_audio(write_webm(tmp_path / "voice.webm", np.zeros(5 * RATE, np.int16)))


def test_minutes_of_silence_and_a_beep_give_only_what_was_said_when_it_was_said(tmp_path, voices):
    sound = room(voices, 200)
    sound[90 * RATE : 91 * RATE] = 3000 * np.sin(2 * np.pi * 880 * np.arange(RATE) / RATE)
    wavfile.write(tmp_path / "voice.wav", RATE, np.column_stack([sound, sound]))
    stops = [(5000, 5000, 4, 14), (20_000, 5000, 20, 5), (30_000, 5000, 10, 200)]
    log = written(tmp_path / "log.csv", jumps(stops, hertz=1))
    reading = pa.load_reading(
        log, blank_slide(), tmp_path / "voice.wav", offset_s=10, model="openai/whisper-base"
    )
    times = [(said.start_s - 10, said.end_s - 10) for said in reading.utterances]
    np.testing.assert_allclose(times, true_spans(voices), atol=0.3)
    assert "margin" in reading.utterances[1].text
    positive = pa.scanpath(reading).positive()
    assert positive[["x", "perineural_invasion"]].to_numpy().tolist() == [[20_000, 1]]

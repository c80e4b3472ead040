"""Receiving recordings, the worklist's memory, and correcting transcripts."""

import io
import json

import ipywidgets
import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

import pathattn_lib as pa
from pathattn_lib.readings.reading import COLUMNS
from pathattn_lib.readings.recording import read_recording
from pathattn_lib.slides.pyramid import write_pyramid
from pathattn_lib.views import transcript
from pathattn_lib.views.recorder import Recorder

VIEWS = pd.DataFrame([(t, 50, 50, 80, 60, 10) for t in (0, 30, 60)], columns=COLUMNS)


def deliver(recorder, take, voice=b"voice"):
    """Hand over a take as the browser does, in parts that arrive out of order and twice."""
    fields = {"format": "pathattn-reading", "version": 1, "audio": "take.webm"}
    log = json.dumps(fields | {"viewports": VIEWS.to_dict("list")}).encode()
    whole = log + voice
    for start, end in ((100, None), (0, 100), (100, None)):
        recorder.receive(take, start, whole[start:end])
    return recorder.save(take, "20260101T120000Z", len(log), len(whole))


def widgets_in(box, kind):
    inner = [each for child in getattr(box, "children", ()) for each in widgets_in(child, kind)]
    return [box, *inner] if isinstance(box, kind) else inner


def labels_in(box):
    return " | ".join(label.value for label in widgets_in(box, ipywidgets.Label))


def test_a_repeated_take_is_saved_once_and_another_replaces_nothing(tmp_path):
    saved = []

    def recorder():
        return Recorder(tmp_path, "../slide: 1", "Zoë/*" * 99, "", lambda _, to: saved.append(to))

    first = recorder()
    names = [deliver(first, "a"), deliver(first, "a"), deliver(recorder(), "a")]
    assert [each["name"] for each in names] == [saved[0].name] * 3
    deliver(first, "b", voice=b"other")  # begun in the same second
    assert [read_recording(path).audio.read_bytes() for path in saved] == [b"voice", b"other"]
    assert len(list(tmp_path.rglob("*"))) == 4


def test_a_take_with_a_part_missing_is_not_confirmed(tmp_path):
    recorder = Recorder(tmp_path, "slide", "Ada", "", None)
    recorder.receive("a", 0, b"{")
    with pytest.raises(pa.InputError, match="did not reach"):
        recorder.save("a", "now", 2, 2)
    assert not list(tmp_path.iterdir())


def test_a_failing_callback_does_not_undo_the_save(tmp_path):
    confirmation = deliver(Recorder(tmp_path, "slide", "Ada", "", lambda *_: 1 / 0), "a")
    assert "division by zero" in confirmation["warning"]
    assert read_recording(tmp_path / confirmation["name"]).duration_s == 60


@pytest.fixture
def scans(tmp_path):
    for name in "abd":
        write_pyramid(tmp_path / f"{name}.tiff", np.full((300, 300, 3), 200, np.uint8), 0.5)
    (tmp_path / "c.tiff").write_bytes(b"cut off")
    return tmp_path


@pytest.mark.parametrize(
    ("read", "resumes_at"), [("", "a"), ("a", "b"), ("ad", "b"), ("bc", "d"), ("abcd", "d")]
)
def test_a_worklist_resumes_where_its_own_reader_stopped(scans, read, resumes_at):
    for reader, slides in (("ada ", read), ("Bo", "abc")):
        for name in slides:
            path = scans / "readings" / f"{name}{reader}.reading.json"
            pa.save_reading(pa.Reading(VIEWS, slide=name, reader=reader), path)
    worklist = pa.Worklist(scans, reader="Ada")
    assert (worklist.viewer.slide.name, worklist.done) == (resumes_at, set(read))
    assert ("Finished" in labels_in(worklist)) == (len(read) == 4)


def test_a_worklist_passes_a_broken_slide_and_stays_put_while_recording(scans):
    worklist = pa.Worklist(scans, reader="Ada")
    (menu,), (forward,) = (
        widgets_in(worklist, k) for k in (ipywidgets.Dropdown, ipywidgets.Button)
    )
    menu.value = "c"
    assert "c.tiff" in labels_in(worklist)
    forward.click()
    worklist.viewer.recording = True
    menu.value = "a"
    forward.click()
    assert (worklist.viewer.slide.name, menu.value) == ("d", "d")


def test_a_worklist_records_under_the_cohorts_own_slide_id(scans):
    (scans / "cases.csv").write_text("slide_id,split,slide\ncase 7,showcase,a.tiff\n", "utf-8")
    mode = pa.Worklist(scans, reader="Ada").viewer.get_state()["_mode"]
    assert mode["slide"] == "case 7"
    assert str(scans.resolve() / "readings") in mode["notice"]


@pytest.fixture
def recording(tmp_path):
    wavfile.write(tmp_path / "voice.wav", 16_000, np.repeat(np.arange(60, dtype=np.int16), 16_000))
    said = tuple(pa.Utterance(4 * n, 4 * n + 3, f"Line {n}.") for n in range(14))
    reading = pa.Reading(VIEWS, said, audio=tmp_path / "voice.wav", audio_offset_s=1)
    return pa.save_reading(reading, tmp_path / "a.reading.json")


def test_corrections_are_saved_and_the_original_is_kept(recording):
    original = recording.read_bytes()
    editor = pa.TranscriptEditor(recording)
    texts = widgets_in(editor, ipywidgets.Text)
    texts[0].value = ""
    widgets_in(editor, ipywidgets.Dropdown)[1].index = 1
    texts[1].value = "Perineural invasion."
    spoken = read_recording(recording).utterances
    assert [said.text for said in spoken[:-1]] == [f"Line {n}." for n in range(1, 13)]
    assert spoken[-1] == pa.Utterance(52, 55, "Perineural invasion.")
    assert "→ Perineural invasion" in labels_in(editor)
    assert [path.read_bytes() for path in recording.parent.glob("*.bak")] == [original]


def test_impossible_times_and_a_file_changed_elsewhere_are_not_saved(recording):
    editor, other = pa.TranscriptEditor(recording), pa.TranscriptEditor(recording)
    widgets_in(editor, ipywidgets.FloatText)[0].value = 9
    assert "Not saved" in labels_in(editor)
    widgets_in(other, ipywidgets.Text)[0].value = "Theirs."
    widgets_in(editor, ipywidgets.Text)[1].value = "Ours."
    assert "changed elsewhere" in labels_in(editor)
    assert [said.text for said in read_recording(recording).utterances[:2]] == [
        "Theirs.",
        "Line 1.",
    ]


def test_a_line_plays_its_own_stretch_of_the_voice(recording):
    editor = pa.TranscriptEditor(recording)
    [each for each in widgets_in(editor, ipywidgets.Button) if each.icon][2].click()
    (player,) = widgets_in(editor, ipywidgets.Audio)
    _, clip = wavfile.read(io.BytesIO(player.value))
    assert (clip[0], clip[-1]) == (6, 10)  # 8 to 11 s of the log, and the voice began 1 s late


def test_only_recordings_without_a_transcript_are_transcribed(recording, monkeypatch):
    folder = recording.parent
    (folder / "cut.webm").write_bytes(b"cut off")
    for name, audio in (("b", "voice.wav"), ("c", "cut.webm")):
        new = pa.Reading(VIEWS, audio=folder / audio, audio_offset_s=2)
        pa.save_reading(new, folder / f"{name}.reading.json")

    def hear(audio, model, offset_s):
        return (pa.Utterance(offset_s, 5, f"{model} heard {audio.name}"),)

    monkeypatch.setattr(transcript, "transcribe", hear)
    assert "cut.webm" in labels_in(pa.TranscriptEditor(folder, model="first"))
    pa.TranscriptEditor(folder, model="second")
    heard = read_recording(folder / "b.reading.json").utterances
    assert heard == (pa.Utterance(2, 5, "first heard voice.wav"),)
    assert len(read_recording(recording).utterances) == 14

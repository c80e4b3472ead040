import json
import shutil
from dataclasses import asdict

import numpy as np
import pytest

import pathattn_lib as pa
from pathattn_lib.readings.reading import Mark
from tests.readings.viewings import blank_slide, jumps, reading_of, written


def test_a_recording_comes_back_exactly_after_its_folder_moves(tmp_path):
    reading = reading_of(
        utterances=[pa.Utterance(np.float64(3.25), 5, 'Zoë said "<b>3+4</b>"')],
        marks=[Mark(9.5, "perineural_invasion")],
        slide="case",
        reader="Zoë",
        expertise="resident",
        audio=written(tmp_path / "voice.webm", "sound"),
        audio_offset_s=0.4,
        simulated=True,
    )
    pa.save_reading(reading, tmp_path / "first" / "a.reading.json")
    moved = shutil.move(tmp_path / "first", tmp_path / "dé placé")
    loaded = asdict(pa.load_reading(moved / "a.reading.json"))
    assert loaded.pop("viewports").equals(reading.viewports)
    assert loaded.pop("audio").read_bytes() == b"sound"
    assert loaded == {name: asdict(reading)[name] for name in loaded}


def test_neither_a_recording_nor_its_audio_is_overwritten(tmp_path):
    path = pa.save_reading(reading_of(reader="ada"), tmp_path / "in" / "a.reading.json")
    with pytest.raises(pa.InputError, match="overwrite=True"):
        pa.save_reading(reading_of(reader="ben"), path)
    written(path.with_name("a.wav"), "first")
    with pytest.raises(pa.InputError, match="other audio"):
        pa.save_reading(reading_of(audio=written(tmp_path / "b.wav", "new")), path, overwrite=True)
    assert pa.load_reading(path).reader == "ada"


def test_a_renamed_download_is_still_recognised(tmp_path):
    path = pa.save_reading(reading_of(reader="ada"), tmp_path / "a.reading (1).json")
    assert pa.load_reading(path, blank_slide()).reader == "ada"
    with pytest.raises(pa.InputError, match="does not fit"):
        pa.load_reading(path, blank_slide(size=(4000, 3000)))


def test_a_recording_goes_on_another_slide_only_when_asked(tmp_path):
    path = pa.save_reading(reading_of(slide="case"), tmp_path / "a.reading.json")
    with pytest.raises(pa.InputError, match="no reading of the slide 'renamed'.*slide_id="):
        pa.load_reading(path, blank_slide("renamed"))
    assert pa.load_reading(path, blank_slide("renamed"), slide_id="case").slide == "case"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2, "viewports": "of another shape"}, "version 2"),
        ({"audio": "../elsewhere.wav"}, "same folder"),
        ({"marks": [{"time_s": 1, "finding": "pni"}]}, "not a finding"),
        ({"utterances": [{"start_s": 2, "end_s": 1, "text": "hm"}]}, "ends after it starts"),
        ({"viewports": {"x": [1], "y": []}}, "differ in length"),
        ({"viewports": {"x": [1]}}, "lack time_s"),
    ],
)
def test_an_edited_recording_is_refused_by_name(tmp_path, change, message):
    path = pa.save_reading(reading_of(), tmp_path / "a.reading.json")
    written(path, json.loads(path.read_bytes()) | change)
    with pytest.raises(pa.InputError, match=f"a.reading.json.*{message}"):
        pa.load_reading(path)


@pytest.mark.parametrize(("column", "value"), [("x", np.nan), ("width", 0), ("time_s", -1)])
def test_a_reading_refuses_impossible_viewports(column, value):
    views = jumps()
    views.loc[5, column] = value
    with pytest.raises(pa.InputError, match=f"Viewport 6 has {column}"):
        pa.Reading(views)

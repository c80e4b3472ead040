"""Files as pathattn 0.1.0 wrote them, of synthetic data. Never write them again.

A change that fails here would strand what users have stored. A new version of a format gets a
folder of its own beside this one.
"""

import json
import shutil

import numpy as np
import pytest
import torch

import pathattn_lib as pa
from pathattn_lib.slides import encoder
from tests.stored.faults import FROZEN

LOG_PROBS = json.loads((FROZEN / "log_probs.json").read_bytes())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return shutil.copytree(FROZEN, tmp_path_factory.mktemp("stored") / "déplacé 1")


@pytest.fixture(scope="module")
def cohort(folder):
    return pa.open_cohort(folder / "cohort")


def test_a_recording(folder):
    reading = pa.load_reading(folder / "cohort/readings/one.reading.json")
    assert (reading.slide, reading.reader, reading.expertise) == ("one", "Zoé", "specialist")
    assert reading.utterances == (pa.Utterance(2.5, 3.5, "Perineural invasion here."),)
    assert reading.marks == (pa.Mark(1.0, "gleason"),)
    assert (reading.audio.is_file(), reading.audio_offset_s, reading.simulated) == (1, 0.25, 1)
    last = {"time_s": 3.5, "x": 300, "y": 200, "width": 200, "height": 100, "magnification": 20}
    assert (len(reading.viewports), reading.viewports.iloc[-1].to_dict()) == (8, last)


def test_a_cohort_and_its_tables(cohort):
    settings = cohort.settings
    assert (cohort.name, cohort.note) == ("frozen", "Synthetic data.")
    assert (settings.encoder, settings.patch_um, settings.out_px) == ("synthetic/encoder", 128, 32)
    assert cohort.findings == ("gleason", "perineural_invasion")
    assert [(c.slide_id, c.patient, c.split, c.question, c.extra) for c in cohort] == [
        ("one", "p1", "test", None, {"site": "=north"}),
        ("two", "p2", "train", "What is it?", {"site": "south"}),
    ]
    (recorded,), (logged,) = (case.readings() for case in cohort)
    assert (recorded.reader, logged.reader, logged.expertise) == ("Zoé", "ben", "resident")
    assert (logged.simulated, logged.utterances[0].start_s) == (True, 2.5)


def test_a_bag(folder):
    bag = pa.load_bag(folder / "cohort/bags/two.h5")
    np.testing.assert_array_equal(bag.features, np.arange(96).reshape(12, 8) % 7 / 4 - 0.5)
    assert bag.coords.tolist() == [[x, y] for y in (0, 64, 128, 192) for x in (0, 64, 128)]
    assert (bag.patch_px, bag.slide_size, bag.mpp, bag.encoder) == (64, (384, 256), 2, "synthetic")


def test_cached_features_are_found_again(cohort, monkeypatch):
    monkeypatch.setattr(encoder, "load_network", lambda *_: pytest.fail("encoded again"))
    np.testing.assert_array_equal(cohort.bag("one").features, np.full((24, 8), 0.25))


def test_a_mask(cohort):
    mask = cohort["one"].mask()
    assert (mask.labels.tolist(), tuple(mask.rect)) == ([[0, 1, 2], [3, 4, 5]], (0, 0, 384, 256))
    assert mask.names[3] == "pattern 3"
    assert mask.tumour().values.tolist() == [[0, 0, 0], [0, 1, 1]]


def test_a_lesson_and_its_attempt(folder):
    lesson = pa.open_lesson(folder / "lesson")
    assert (lesson.title, lesson.explanation) == ("One", "Look at the nerve.")
    assert lesson.key == {"gleason": "3+4", "perineural_invasion": "present"}
    assert [expert.reader for expert in lesson.experts] == ["Zoé"]
    (row,) = lesson.attempts("ada").itertuples()
    assert (row.gleason, row.right, row.out_of, row.agreement) == ("4+3", 1, 2, -0.324)


@pytest.mark.parametrize("name", LOG_PROBS)
def test_models_and_runs_give_the_same_log_probabilities(folder, cohort, name):
    model = pa.load_model(folder / name) if name == "model" else pa.load_run(folder / name).model
    ids = model.tokenize(cohort["one"].report)
    assert ids == LOG_PROBS[name]["ids"]
    with torch.no_grad():
        forced = model([model.slide_input(cohort.bag("two"))], [ids], [None])
    found = forced.log_probs[forced.answer_rows].tolist()
    np.testing.assert_allclose(found, LOG_PROBS[name]["log_probs"], atol=1e-4)

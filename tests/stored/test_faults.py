"""Whatever stops a job, doing it again gives what an undisturbed job gives.

Each job works in a folder that has a copy of the frozen files, and returns what a user then sees.
"""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest

import pathattn_lib as pa
from pathattn_lib.slides import encoder
from pathattn_lib.storage import whole_files
from pathattn_lib.views import transcript, worklist
from pathattn_lib.views.recorder import Recorder
from pathattn_lib.views.teaching import authoring
from tests.cohorts import own_files as own
from tests.stored.faults import FROZEN, room_for, stopped_at

RECORDING = "cohort/readings/one.reading.json"


def practice_cohort(home):
    counts = {"base": 1, "train": 0, "val": 0, "test": 0, "showcase": 0}
    (case,) = pa.practice_cohort(size="smoke", folder=home / "practice", counts=counts)
    return case.report, case.slide().fingerprint, case.mask().labels.tolist()


def own_cohort(home):
    if not (home / "own" / "cases.csv").exists():
        pa.create_cohort(home / "own", home / "cohort/slides", logs=home / "one_ada.csv", name="A")
    cohort = pa.open_cohort(home / "own")
    return cohort.name, cohort.table.to_dict()


def features(home):
    cohort = pa.open_cohort(home / "cohort")
    return cohort.encode(), cohort.bag("one").features.tolist()


def run(home):
    model, cohort = pa.load_model(home / "model"), pa.open_cohort(home / "cohort")
    trained = pa.fine_tune(model, cohort, epochs=1, folder=home / "runs")
    return pa.load_run(trained.folder).model.fingerprint()


def saved_model(home):
    if not (home / "saved").exists():
        pa.load_model(home / "model").save(home / "saved")
    return pa.load_model(home / "saved").fingerprint()


def results(home):
    study = pa.Study(pa.open_cohort(home / "cohort"), pa.load_model(home / "model"), size="smoke")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATHATTN_DATA", str(home))
        return study.results("zero_shot", "train").to_json()


def lesson(home):
    made = pa.make_lesson(home / "new", home / "cohort/slides/one.tiff", home / RECORDING)
    return made.id, [expert.audio.read_bytes() for expert in made.experts]


def attempt(home):
    opened = pa.open_lesson(home / "lesson")
    if opened.attempts("Zoé").empty:
        opened.submit(home / RECORDING, {"gleason": "3+4"})
    return opened.class_table().drop(columns="submitted").to_json()


def recording(home):
    folder, log = home / "cohort" / "readings", (home / RECORDING).read_bytes()
    recorder = Recorder(folder, "one", "Zoé", "", None)
    recorder.receive("take", 0, log + b"voice")
    recorder.save("take", "today", len(log), len(log) + 5)
    cohort = pa.open_cohort(home / "cohort")
    return (
        [reading.audio.read_bytes() for reading in cohort["one"].readings()],
        cohort.stray_recordings,
        worklist._already_read(folder, "Zoé"),
        len(pa.TranscriptEditor(folder).paths),
        len(pa.make_lesson(home / "new", cohort["one"].slide(), folder).experts),
    )


def transcription(home):
    editor = pa.TranscriptEditor(home / "spoken", model="whisper")
    return len(editor.paths), editor.reading.utterances


CACHES = [practice_cohort, features, run, lesson, transcription]
JOBS = [*CACHES, own_cohort, saved_model, results, attempt, recording]


@pytest.fixture(autouse=True)
def stand_in_models(monkeypatch):
    network = SimpleNamespace(features=lambda patches: [patches[:, 0, :8, 0].astype(np.float32)])
    monkeypatch.setattr(encoder, "load_network", lambda *_: network)
    monkeypatch.setattr(transcript, "transcribe", lambda *_: (pa.Utterance(0, 1, "Heard."),))


@pytest.fixture
def new_home(tmp_path):
    numbers = count()

    def make():
        unbuilt = shutil.ignore_patterns("runs", "features")
        home = shutil.copytree(FROZEN, tmp_path / f"café {next(numbers)}", ignore=unbuilt)
        own.log(home / "one_ada.csv")
        silent = replace(pa.load_reading(home / RECORDING), utterances=())
        pa.save_reading(silent, home / "spoken" / "one.reading.json")
        return home

    return make


@pytest.mark.filterwarnings("error:An attempt is left out")
@pytest.mark.parametrize("killed", [False, True], ids=["interrupted", "killed"])
@pytest.mark.parametrize("job", JOBS)
def test_a_job_that_stops_at_any_write_can_be_done_again(job, killed, new_home):
    outcomes = []
    for number in count():
        home = new_home()
        try:
            with stopped_at(number, killed):
                undisturbed = job(home)
            break
        except KeyboardInterrupt:
            assert killed or not list(home.rglob(".partial-*"))
            outcomes.append(job(home))
    assert outcomes and outcomes == [undisturbed] * number


@pytest.mark.parametrize("job", JOBS)
def test_a_full_disk_stops_a_job_and_leaves_nothing_behind(job, new_home):
    expected, home = job(new_home()), new_home()
    with room_for(40), pytest.raises((OSError, pa.InputError)) as caught:
        job(home)
    assert caught.match(f"room .*{home.name}")
    assert not list(home.rglob(".partial-*"))
    assert job(home) == expected


@pytest.mark.parametrize("job", CACHES)
def test_two_that_build_the_same_thing_at_once_both_get_it(job, new_home, monkeypatch):
    expected, home, both = job(new_home()), new_home(), Barrier(2, timeout=30)

    def meet_before(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: (both.wait(), real(*a, **k))[1])

    meet_before(pa, "fine_tune")
    meet_before(encoder, "load_network")
    meet_before(transcript, "transcribe")
    meet_before(authoring, "_write")
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(job, [home, home])) == [expected, expected]


def test_a_late_transcription_does_not_replace_a_correction(new_home, monkeypatch):
    path, corrected = new_home() / "spoken" / "one.reading.json", (pa.Utterance(0, 1, "Mine."),)

    def slow(*_):
        pa.save_reading(replace(pa.load_reading(path), utterances=corrected), path, overwrite=True)
        return (pa.Utterance(0, 1, "Heard."),)

    monkeypatch.setattr(transcript, "transcribe", slow)
    assert pa.TranscriptEditor(path, model="whisper").reading.utterances == corrected


def test_a_process_that_really_dies_leaves_the_earlier_file(tmp_path):
    path = own.text(tmp_path / "a.json", '"earlier"')
    code = (
        "import os, pathlib, sys; from pathattn_lib.storage import atomic\n"
        "with atomic(pathlib.Path(sys.argv[1])) as scratch: scratch.write_bytes(b'{'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert len(list(tmp_path.rglob("*.json"))) == 2
    assert [json.loads(each.read_bytes()) for each in whole_files(tmp_path, ".json")] == ["earlier"]

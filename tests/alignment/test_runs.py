import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from peft import PeftModel

import pathattn_lib as pa
from pathattn_lib.alignment import loop
from tests.alignment import small_runs
from tests.alignment.small_runs import RECIPE, gradients, small_model


def in_another_process(*arguments, launcher=()):
    command = [sys.executable, *launcher, small_runs.__file__, *map(str, arguments)]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)


@pytest.fixture(scope="module")
def finished(practice, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs é")
    return {
        name: pa.fine_tune(small_model(practice, kind), practice, RECIPE, folder=folder, **settings)
        for name, kind, settings in [
            ("histgen", "histgen", {}),
            ("in full", "histgen", {"lora_rank": None}),
            ("wsi_llava", "wsi_llava", {}),
        ]
    }


@pytest.mark.skipif(torch.cuda.is_available(), reason="exact only on a CPU")
def test_a_killed_run_resumes_to_the_same_result(finished, practice, tmp_path, monkeypatch):
    assert in_another_process("die_during_step", practice.folder, tmp_path).returncode == 9
    with pytest.raises(pa.InputError, match="unfinished"):
        pa.load_run(next(tmp_path.glob("histgen-*")))
    steps, real = [], loop.Loop._step
    monkeypatch.setattr(loop.Loop, "_step", lambda self, n: steps.append(n) or real(self, n))
    resumed = pa.fine_tune(small_model(practice), practice, RECIPE, folder=tmp_path)
    assert steps == [3, 4, 5]
    assert resumed.model.fingerprint() == finished["histgen"].model.fingerprint()
    pd.testing.assert_frame_equal(resumed.history, finished["histgen"].history)


def test_an_interrupted_call_resumes_with_the_same_model_object(
    finished, practice, tmp_path, monkeypatch
):
    def step(self, number, real=loop.Loop._step):
        if number == 3:
            raise KeyboardInterrupt
        return real(self, number)

    for name, settings in [("histgen", {}), ("in full", {"lora_rank": None})]:
        model = small_model(practice)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(loop.Loop, "_step", step)
            pa.fine_tune(model, practice, RECIPE, folder=tmp_path, **settings)
        resumed = pa.fine_tune(model, practice, RECIPE, folder=tmp_path, **settings)
        assert resumed.folder.name == finished[name].folder.name
        np.testing.assert_allclose(resumed.history, finished[name].history, rtol=1e-3)


def test_a_new_process_writes_the_same_reports(finished, practice):
    bag = practice.bag(practice.cases[0])
    expected = [ascii(pa.generate(run.model, bag).text) for run in finished.values()]
    done = in_another_process("reload", practice.folder, *(r.folder for r in finished.values()))
    assert done.stdout.splitlines() == expected, done.stderr


def test_two_processes_give_the_gradients_and_run_of_one(practice, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    done = in_another_process("share_batches", practice.folder, tmp_path, launcher=launcher)
    assert done.returncode == 0, done.stderr
    alone = gradients(small_model(practice), practice, range(5))
    scores = pa.evaluate(small_model(practice), practice, practice.split("val"))
    for rank in (0, 1):
        shared = torch.load(tmp_path / f"{rank}.pt", weights_only=True)
        assert (shared - alone).norm() < 1e-4 * alone.norm()
        found = pd.read_csv(tmp_path / f"{rank}.csv", index_col="slide_id")
        pd.testing.assert_series_equal(found["kl"], scores["kl"], rtol=1e-3)
    together = pa.load_run(next((tmp_path / "runs").glob("histgen-*")))
    assert together.history["cases"].tolist() == [5, 1, 5, 1]  # one process had no case at times
    assert together.aligned_cases == len(practice.split("train"))


@pytest.mark.parametrize("name", ["histgen", "wsi_llava"])
def test_peft_loads_the_adapters(finished, practice, name):
    model = small_model(practice, name)
    before = model.fingerprint()
    PeftModel.from_pretrained(model, finished[name].folder / "result" / "adapter")
    assert before != model.place().fingerprint() == finished[name].model.fingerprint()


def test_a_run_records_how_it_was_made(finished):
    record = json.loads((finished["histgen"].folder / "run.json").read_text(encoding="utf-8"))
    assert pa.Recipe(**record["recipe"]) == RECIPE
    assert record["versions"]["torch"] == torch.__version__
    assert record["version"] == 1 and record["data"] and "simulated" in record["note"]


@pytest.mark.parametrize("name", ["histgen", "in full"])
def test_the_same_call_reloads_without_training(finished, practice, monkeypatch, name):
    monkeypatch.delattr(loop.Loop, "run")
    run = finished[name]
    again = pa.fine_tune(small_model(practice), practice, run.recipe, folder=run.folder.parent)
    assert again.model.fingerprint() == run.model.fingerprint()


def test_no_change_reuses_a_stale_run(practice, tmp_path):
    folder = Path(shutil.copytree(practice.folder, tmp_path / "cohort"))

    def name(model=None, **settings):
        cohort = pa.open_cohort(folder)
        model = model or small_model(practice)
        return pa.fine_tune(model, cohort, epochs=1, folder=tmp_path, **settings).folder.name

    names = [
        name(),
        name(seed=1),
        name(weight=0.5),
        name(small_model(practice).standardise(np.eye(384))),
    ]
    case = pa.open_cohort(folder).split("train")[0]
    table = folder / "cases.csv"
    table.write_bytes(table.read_bytes().replace(case.report[-30:].encode(), b" Benign."))
    names.append(name())
    log = case.sources()[0].log
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:-40]))
    names.append(name())
    assert len(set(names)) == len(names)
    assert name() == names[-1]


def test_a_run_that_cannot_be_loaded_says_why(finished, tmp_path):
    with pytest.raises(pa.InputError, match="not a run"):
        pa.load_run(tmp_path)
    moved = shutil.copytree(finished["histgen"].folder, tmp_path / "alone")
    with pytest.raises(pa.InputError, match="base model"):
        pa.load_run(moved)
    (moved / "run.json").write_text('{"version": 2}', encoding="utf-8")
    with pytest.raises(pa.InputError, match="format version 2"):
        pa.load_run(moved)


@pytest.mark.parametrize("checkpoint_every_s", [0, 1000])
def test_a_full_disk_is_named_and_leaves_the_model_at_its_start(
    practice, tmp_path, monkeypatch, checkpoint_every_s
):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", checkpoint_every_s)
    model, limits = small_model(practice), resource.getrlimit(resource.RLIMIT_FSIZE)
    before = model.fingerprint()
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(pa.InputError, match="no room"):
            pa.fine_tune(model, practice, epochs=1, lora_rank=None, folder=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert model.fingerprint() == before


def test_what_a_killed_writer_left_is_cleared(finished, practice):
    run = finished["histgen"]
    (run.folder / ".partial-killed").mkdir()
    (run.folder / "checkpoint.pt").touch()
    pa.fine_tune(small_model(practice), practice, run.recipe, folder=run.folder.parent)
    assert {path.name for path in run.folder.iterdir()} - {".lock"} == {"run.json", "result"}

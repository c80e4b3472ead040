import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import pathattn_lib as pa
from pathattn_lib.cli import app
from tests.cohorts import own_files as own


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return own.encoder(tmp_path_factory.mktemp("tiny encoder"))


@pytest.fixture
def folder(tmp_path):
    """Four slides, of which the second is broken."""
    for name in "acd":
        own.slide(tmp_path / "scans" / f"{name}.tiff")
    own.text(tmp_path / "scans" / "b.tiff", "broken")
    return pa.create_cohort(tmp_path / "cohort", tmp_path / "scans").folder


def written(folder):
    return {path.stem: path.stat().st_mtime_ns for path in folder.rglob("*.h5")}


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from pathattn_lib.cli import app; app(['--help'], standalone_mode=False); "
        "print(sorted({'numpy', 'pandas', 'torch', 'requests'} & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "features" in output and output.endswith("[]\n")


def test_an_error_is_one_message(tmp_path):
    result = run("check", tmp_path)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith(f"Error: {tmp_path} is not a cohort")


def test_check_fails_until_the_cohort_is_mended(folder):
    result = run("check", folder)
    assert result.exit_code == 1 and result.stdout.startswith("cases.csv, row 3: Cannot read")
    own.slide(folder.parent / "scans" / "b.tiff")
    result = run("check", folder)
    assert result.exit_code == 0 and "No problems" in result.stdout


def test_practice_prints_the_folder_of_a_sound_cohort(practice):
    assert run("practice", "--size", "smoke").stdout == f"{practice.folder}\n"
    assert pa.check_cohort(practice.folder) == []


def test_features_go_past_a_broken_slide_resume_and_remember(folder, encoder):
    result = run("features", folder, "--encoder", encoder, "--out-px", 32)
    assert result.exit_code == 1 and result.stdout.splitlines()[-1].startswith("b: Cannot read")
    first = written(folder)
    assert sorted(first) == list("acd")

    own.slide(folder.parent / "scans" / "b.tiff")
    assert run("features", folder).exit_code == 0
    assert written(folder).items() > first.items()
    bag = pa.open_cohort(folder).bag("b")
    assert (bag.features.shape, bag.patch_px) == ((20, 16), 128)

    assert run("features", folder, "--patch-um", 512).exit_code == 0
    assert pa.open_cohort(folder).bag("b").patch_px == 256


def test_a_wrong_encoder_fails_once_and_is_not_remembered(folder, tmp_path):
    before = (folder / "cohort.json").read_bytes()
    result = run("features", folder, "--encoder", tmp_path / "scans")
    assert (result.exit_code, result.output.count("Cannot load")) == (1, 1)
    assert (folder / "cohort.json").read_bytes() == before


def test_two_processes_share_the_slides(folder, encoder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}", "--no-python"]
    command = [sys.executable, "-c", "from pathattn_lib.cli import app; app()", "features", folder]
    result = subprocess.run(
        [*launch, *command, "--encoder", encoder, "--out-px", "32"],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONUTF8": "1"},
        timeout=300,
    )
    assert result.returncode != 0 and result.stdout.count("b: Cannot read") == 1, result.stderr
    assert "2/2" in result.stderr and "/4" not in result.stderr
    assert sorted(written(folder)) == list("acd")
    cohort = pa.open_cohort(folder)
    for name in "cd":  # one of each process
        alone = pa.encode(cohort[name].slide(), encoder, out_px=32)
        np.testing.assert_allclose(cohort.bag(name).features, alone.features, atol=1e-5)

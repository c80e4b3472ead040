"""Building, caching and resuming the practice cohort."""

import subprocess
import sys

import numpy as np
import openslide
import pytest

import pathattn_lib as pa
from pathattn_lib.cohorts.practice import build

TINY = {"base": 1, "train": 2, "val": 0, "test": 0, "showcase": 0}


def tiny(folder, **more):
    return pa.practice_cohort(**{"size": "smoke", "folder": folder, "counts": TINY} | more)


def contents(cohort, *parts):
    paths = (path for part in parts for path in (cohort.folder / part).rglob("*.*"))
    return {path.relative_to(cohort.folder): path.read_bytes() for path in paths}


def test_the_cohort_says_what_it_is_and_agrees_with_itself(practice):
    assert all(word in practice.note.lower() for word in ("drawn", "simulated", "templated"))
    assert practice.findings == pa.FINDINGS
    for case in practice:
        found, labels = pa.extract_findings(case.report), case.mask().labels
        areas = np.bincount(labels[labels >= 3], minlength=6)
        assert found.gleason[0] == areas.argmax()
        assert set(found.gleason) == set(np.flatnonzero(areas))
        where = pa.load_mask(practice.folder / case.extra["findings_mask"], case.slide())
        for name in pa.FINDINGS[1:]:
            assert getattr(found, name) == where.select(name).values.any()
            assert getattr(found, name) == (case.extra[name] == "yes")
        assert case.has_readings == (case.split != "base")


def test_showcase_slides_reach_20x_and_have_two_readers_of_each_expertise(practice):
    for case in practice.split("showcase"):
        with openslide.OpenSlide(case.slide_path) as slide:
            assert slide.level_count > 1
            assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(0.5)
        levels = sorted(reading.expertise for reading in case.readings())
        assert levels == sorted(["specialist", "generalist", "resident"] * 2)


def test_a_count_changes_no_other_case_and_a_seed_changes_all(tmp_path):
    parts = "slides", "masks", "readings"
    first = contents(tiny(tmp_path / "première cohorte"), *parts)
    more = contents(tiny(tmp_path / "more", counts=TINY | {"base": 2}), *parts)
    other = contents(tiny(tmp_path / "other", seed=1), "slides")
    assert first.items() < more.items()
    assert all(first[name] != data for name, data in other.items())


def test_an_interrupted_build_resumes_and_a_finished_one_is_reopened(tmp_path, monkeypatch):
    write_case, written = build.write_case, []

    def interrupted(folder, draw, *rest):
        written.append(draw.slide_id)
        if written.count("train-002") == 1 and draw.slide_id == "train-002":
            raise KeyboardInterrupt
        return write_case(folder, draw, *rest)

    monkeypatch.setattr(build, "write_case", interrupted)
    monkeypatch.setenv("PATHATTN_DATA", str(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        tiny(None)
    assert len(tiny(None)) == len(tiny(None)) == 3
    assert sorted(written) == ["base-001", "train-001", "train-002", "train-002"]


def test_two_processes_share_one_build(tmp_path):
    code = (
        "import sys, pathattn_lib as pa;"
        f"cohort = pa.practice_cohort(size='smoke', folder=sys.argv[1], counts={TINY});"
        "print([case.fingerprint for case in cohort])"
    )
    command = [sys.executable, "-c", code, str(tmp_path / "shared")]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    one, other = (run.communicate()[0] for run in runs)
    assert [run.returncode for run in runs] == [0, 0]
    assert one == other != b""


def test_a_folder_that_holds_anything_else_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine", encoding="utf-8")
    with pytest.raises(pa.InputError, match="never overwritten"):
        tiny(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    tiny(tmp_path / "cohort")
    with pytest.raises(pa.InputError, match="never overwritten"):
        tiny(tmp_path / "cohort", seed=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": "huge"}, "smoke, pilot, quick, paper"),
        ({"seed": -1}, "seed=-1"),
        ({"counts": {"validation": 3}}, "base, train, val"),
        ({"counts": {"train": 2.5}}, "whole numbers"),
    ],
)
def test_wrong_arguments_are_refused(tmp_path, arguments, message):
    with pytest.raises(pa.InputError, match=message):
        tiny(tmp_path, **arguments)

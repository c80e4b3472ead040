"""Deleting a practice cohort, as data/README.md allows, loses nothing that people made."""

import shutil
from dataclasses import replace

import pytest

import pathattn_lib as pa

ONE_SLIDE = {"base": 0, "train": 1, "val": 0, "test": 0, "showcase": 0}


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setenv("PATHATTN_DATA", str(tmp_path / "data"))
    return lambda **options: pa.practice_cohort(size="smoke", counts=ONE_SLIDE, **options)


def test_a_lesson_and_its_attempts_outlive_the_cohort_and_meet_its_rebuild(build, tmp_path):
    def lesson_from(cohort):
        return pa.make_lesson(tmp_path / "one", cohort.cases[0].slide(), cohort.cases[0].readings())

    cohort = build()
    lesson = lesson_from(cohort)
    pa.save_reading(replace(lesson.experts[0], reader="Ada"), tmp_path / "a.reading.json")
    lesson.submit(tmp_path / "a.reading.json")
    shutil.rmtree(cohort.folder)
    assert len(pa.open_lesson(tmp_path / "one").attempts("Ada")) == 1
    assert len(lesson_from(build()).attempts("Ada")) == 1


def test_a_worklist_records_outside_the_cache_but_inside_a_copy_of_it(build, tmp_path):
    cohort = build()
    kept = pa.data_folder() / "recordings" / cohort.folder.name
    assert pa.Worklist(cohort, reader="Ada").folder == kept
    assert pa.Worklist(cohort.folder / "slides", reader="Ada").folder == kept
    copy = shutil.copytree(cohort.folder, tmp_path.resolve() / "mine")
    assert pa.Worklist(copy, reader="Ada").folder == copy / "readings"

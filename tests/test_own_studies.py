"""Studies on cohorts that lack what the practice cohort has."""

import json

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import pathattn_lib as pa
from pathattn_lib.cli import app
from pathattn_lib.cohorts.create import write_cohort

READERS = {"ada": "resident", "ben": "specialist", "cy": "specialist"}


def small_cohort(folder, read, report="Gleason score 3+4=7."):
    """Features without slides, and one PAT log in which three silent readers saw each of `read`."""
    rng, rows = np.random.default_rng(0), []
    coords = np.indices((4, 4)).reshape(2, -1).T * 512
    for name in ("base-1", "train-1", "train-2", "test-1", "test-2"):
        pa.save_bag(pa.Bag(rng.normal(size=(16, 8)), coords, 512), folder / f"{name}.h5")
        rows.append({"slide_id": name, "split": name[:-2], "features": f"{name}.h5"})
    cases = pd.DataFrame(rows).assign(report=report, mpp=0.5, width_px=2048, height_px=2048)
    entries = [
        {"name": name, "subject": reader, "expertise": level, "M": [10] * 3}
        | {axis: rng.uniform(5, 40, 3).tolist() for axis in "XY"}
        for name in read
        for reader, level in READERS.items()
    ]
    (folder / "pat.json").write_text(json.dumps(entries), encoding="utf-8")
    write_cohort(folder, cases, pd.DataFrame({"slide_id": read, "log": "pat.json"}))
    return pa.open_cohort(folder)


def test_one_reader_of_a_level_is_taken_from_a_log_of_many(tmp_path):
    study = pa.Study(small_cohort(tmp_path, ["train-1"]), "histgen", size="smoke")
    cases = [study.with_readings(1, level).train_cases[0] for level in ("resident", "specialist")]
    assert [[reading.reader for reading in case.readings()] for case in cases] == [["ada"], ["ben"]]
    assert cases[0].fingerprint != cases[1].fingerprint


def test_one_read_slide_and_no_gleason_score_still_give_the_tables(tmp_path):
    small_cohort(tmp_path, ["train-1"], report="Benign tissue.")
    options = ["--model", "histgen", "--seeds", "1", "--size", "smoke", "--to", str(tmp_path / "t")]
    done = CliRunner().invoke(app, ["reproduce", str(tmp_path), *options])
    assert done.exit_code == 0, done.output
    arms = set(pd.read_csv(tmp_path / "t" / "histgen-results.csv")["arm"])
    assert {"ours − uniform", "Slides read: 1 − ours_off"} <= arms
    assert not any("shuffled" in arm for arm in arms)

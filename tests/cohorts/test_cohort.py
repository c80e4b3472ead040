import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pathattn_lib as pa
from pathattn_lib.cohorts import case as case_module
from pathattn_lib.cohorts.create import write_cohort
from pathattn_lib.readings import load
from tests.cohorts import own_files as own

CASES = """slide_id,patient,split,slide,mpp,report,hospital
a,P1,train,slides/a.tiff,,Gleason 3+4.,Leeds
b,P1,train,slides/b.tiff,4.0,Gleason 4+4.,Leeds
c,P2,test,slides/c.tiff,,Benign.,Lyon
"""
READINGS = """slide_id,reader,expertise,log,transcript,offset_s,simulated
a,Zoë,specialist,logs/a.csv,logs/a.vtt,1.5,yes
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my cohört"
    for name in "abc":
        own.slide(folder / "slides" / f"{name}.tiff")
    own.log(folder / "logs" / "a.csv")
    own.speech(folder / "logs" / "a.vtt")
    own.text(folder / "cases.csv", CASES)
    own.text(folder / "readings.csv", READINGS)
    return folder


def peak(heatmap):
    return heatmap.centres()[heatmap.values.argmax()]


def test_a_row_becomes_a_case_with_its_readings(folder):
    cohort = pa.open_cohort(folder)
    assert [case.slide_id for case in cohort.split("train")] == ["a", "b"]
    assert cohort["c"].extra == {"hospital": "Lyon"}
    assert (cohort["a"].slide().mpp, cohort["b"].slide().mpp) == pytest.approx((2, 4))
    [reading] = cohort["a"].readings()
    assert (reading.reader, reading.expertise, reading.simulated) == ("Zoë", "specialist", True)
    assert reading.utterances[0].start_s == 3.5
    assert peak(cohort["a"].saliency("perineural_invasion")) == pytest.approx((200, 100), abs=25)
    assert cohort.table["readings"].tolist() == [1, 0, 0]
    assert cohort.showcase() == [cohort["a"]]


def test_a_slide_without_readings_has_no_map(folder):
    case = pa.open_cohort(folder)["b"]
    assert (case.has_readings, case.readings(), case.saliency()) == (False, [], None)


def test_tables_saved_by_a_german_excel_on_windows_read_the_same(folder):
    before = [case.fingerprint for case in pa.open_cohort(folder)]
    for name, clean in (("cases.csv", CASES), ("readings.csv", READINGS)):
        saved = clean.replace(",", ";").replace("/", "\\").replace("train", "Training")
        saved = saved.replace("4.0", "4,0").replace("1.5", "1,5").replace("slide_id", "Slide ID")
        (folder / name).write_bytes(f"Stand März\n\n{saved};;;\n".encode("cp1252"))
    cohort = pa.open_cohort(folder)
    assert [case.fingerprint for case in cohort] == before
    assert cohort["a"].readings()[0].reader == "Zoë"


def test_a_patient_in_two_splits_is_refused_by_name(folder):
    own.text(folder / "cases.csv", CASES.replace("c,P2", "c,p1"))
    with pytest.raises(pa.InputError, match=r"Patient 'p1' is in train \(row 2\) and test \(row 4"):
        pa.open_cohort(folder)


def test_a_tcga_barcode_gives_the_patient(tmp_path):
    rows = "TCGA-2A-A8VL-01Z-00-DX1.ab,train,x\nTCGA-2A-A8VL-01Z-00-DX2.cd,val,x\n"
    own.text(tmp_path / "cases.csv", f"slide_id,split,report\n{rows}")
    with pytest.raises(pa.InputError, match="Patient 'TCGA-2A-A8VL'"):
        pa.open_cohort(tmp_path)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"version": 2}, "format version 2"),
        ({"version": 1, "encodr": "x"}, "'encodr' is unknown"),
        ({"version": 1, "out_px": "big"}, "'out_px' cannot be 'big'"),
        ({"version": 1, "findings": ["grade"]}, "'findings' cannot be"),
        ([], "one JSON object"),
    ],
)
def test_bad_settings_are_refused(folder, stored, message):
    own.text(folder / "cohort.json", json.dumps(stored))
    with pytest.raises(pa.InputError, match=f"cohort.json.*{message}"):
        pa.open_cohort(folder)


def test_recordings_belong_without_a_row_and_never_count_twice(folder):
    cohort = pa.open_cohort(folder)
    recording = replace(cohort["a"].readings()[0], slide="c", reader="Ben")
    pa.save_reading(recording, folder / "readings" / "ben" / "1.reading.json")
    assert [each.reader for each in pa.open_cohort(folder)["c"].readings()] == ["Ben"]
    own.text(folder / "readings.csv", f"{READINGS}c,,,readings/ben/1.reading.json,,,\n")
    assert len(pa.open_cohort(folder)["c"].readings()) == 1


def test_a_moved_cohort_is_the_same_cohort(folder, tmp_path):
    before = [case.fingerprint for case in pa.open_cohort(folder)]
    moved = pa.open_cohort(shutil.move(folder, tmp_path / "else where"))
    assert [case.fingerprint for case in moved] == before
    assert pa.check_cohort(moved.folder) == []


@pytest.mark.parametrize("hashed_bytes", [0, case_module.HASHED_BYTES])
def test_a_cohort_is_the_same_after_an_archive_rounds_its_times(folder, monkeypatch, hashed_bytes):
    monkeypatch.setattr(case_module, "HASHED_BYTES", hashed_bytes)
    before = [case.fingerprint for case in pa.open_cohort(folder)]
    for path in folder.rglob("*"):
        os.utime(path, (0, int(path.stat().st_mtime)))
    assert [case.fingerprint for case in pa.open_cohort(folder)] == before


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: own.text(folder / "cases.csv", CASES.replace("3+4", "4+3")),
        lambda folder: own.text(folder / "readings.csv", READINGS.replace("1.5", "2")),
        lambda folder: own.log(folder / "logs" / "a.csv", x=50),
        lambda folder: own.speech(folder / "logs" / "a.vtt", words="benign"),
        lambda folder: shutil.copy(folder / "slides" / "b.tiff", folder / "slides" / "a.tiff"),
    ],
)
def test_a_fingerprint_follows_its_own_case_alone(folder, change):
    before = {case.slide_id: case.fingerprint for case in pa.open_cohort(folder)}
    change(folder)
    after = pa.open_cohort(folder)
    assert after["a"].fingerprint != before["a"]
    assert after["c"].fingerprint == before["c"]


def test_scanpaths_are_kept_until_the_log_changes(folder, monkeypatch):
    case, calls, load_reading = pa.open_cohort(folder)["a"], [], case_module.load_reading
    monkeypatch.setattr(
        case_module, "load_reading", lambda *a, **k: calls.append(1) or load_reading(*a, **k)
    )
    case.saliency(), case.saliency("gleason")
    assert len(calls) == 1
    own.log(folder / "logs" / "a.csv", x=50)
    assert case.scanpaths()[0].points["x"].tolist() == [50]
    assert peak(case.saliency())[0] < 100


def test_a_fingerprint_follows_a_local_encoders_weights(folder, tmp_path):
    weights = own.text(tmp_path / "model" / "model.safetensors", "first")
    own.text(folder / "cohort.json", json.dumps({"version": 1, "encoder": str(weights.parent)}))
    before = pa.open_cohort(folder)["a"].fingerprint
    own.text(weights, "second")
    assert pa.open_cohort(folder)["a"].fingerprint != before


def test_a_large_export_is_parsed_once_for_all_its_slides(folder, monkeypatch):
    others = [(f"other{n}", "ada", 1) for n in range(2500)]
    own.camicroscope(folder / "all.json", ("5f", "ada", 100), ("6e", "ada", 300), *others)
    own.text(folder / "readings.csv", "slide_id,log,log_slide\na,all.json,5f\nc,all.json,6e\n")
    calls, read = [], load.read_camicroscope
    monkeypatch.setattr(load, "read_camicroscope", lambda path: calls.append(1) or read(path))
    cohort = pa.open_cohort(folder)
    assert [cohort[name].readings()[0].viewports["x"][0] for name in "ac"] == [100, 300]
    assert len(calls) == 1


def test_features_stand_in_for_a_slide_whose_scale_is_known(folder):
    with_slide = pa.open_cohort(folder)["a"].saliency()
    own.features(folder / "a.h5")
    own.text(folder / "cases.csv", "slide_id,split,features,mpp,report\na,train,a.h5,2,x\n")
    cohort = pa.open_cohort(folder)
    np.testing.assert_allclose(cohort["a"].saliency().values, with_slide.values, atol=1e-5)
    assert cohort.bag("a").features.shape == (3, 8)
    with pytest.raises(pa.InputError, match="no slide file"):
        cohort["a"].slide()

    own.text(folder / "cases.csv", "slide_id,split,features,report\na,train,a.h5,x\n")
    assert pa.open_cohort(folder)["a"].saliency() is None
    assert "fill in mpp" in pa.check_cohort(folder)[0].message


def test_opening_reads_no_file_but_the_tables(tmp_path):
    names = [f"s{n}" for n in range(1200)]
    cases = pd.DataFrame({"slide_id": names, "split": "train", "slide": names, "report": "=x"})
    write_cohort(tmp_path, cases, pd.DataFrame({"slide_id": names, "log": "absent.csv"}))
    cohort = pa.open_cohort(tmp_path)
    assert sum(case.has_readings and case.report == "=x" for case in cohort) == 1200


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(["cases.csv", "readings.csv", "cohort.json"]),
    st.floats(0, 1),
    st.none() | st.sampled_from([b'"', b",", b"\n", b"\0", b"\xff", b"-", b"{", b"9e99", b""]),
)
def test_damage_is_refused_and_listed_without_a_traceback(folder, name, where, junk):
    files = {"cases.csv": CASES, "readings.csv": READINGS}
    files["cohort.json"] = '{"version": 1, "patch_um": 256, "findings": ["gleason"]}'
    for each, content in files.items():
        own.text(folder / each, content)
    whole = files[name].encode()
    at = int(where * len(whole))
    (folder / name).write_bytes(whole[:at] + (b"" if junk is None else junk + whole[at + 1 :]))
    problems = pa.check_cohort(folder)
    try:
        assert len(pa.open_cohort(folder)) > 0
    except pa.InputError:
        assert problems

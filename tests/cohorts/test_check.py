import shutil

import numpy as np
import pytest
from PIL import Image

import pathattn_lib as pa
from tests.cohorts import own_files as own


def assert_listed(folder, expected):
    found = pa.check_cohort(folder)
    assert [(p.file, p.row) for p in found] == [(file, row) for file, row, _ in expected], found
    for problem, (_, _, words) in zip(found, expected, strict=True):
        assert words in problem.message
        assert str(folder) not in problem.message


def test_every_problem_is_listed_at_once_with_its_row(tmp_path):
    for name in "abcdef":
        own.slide(tmp_path / f"{name}.tiff")
    shutil.copy(tmp_path / "a.tiff", tmp_path / "copy.tiff")
    own.text(tmp_path / "broken.tiff", "not a slide")
    own.log(tmp_path / "good.csv")
    own.log(tmp_path / "far.csv", x=90_000)
    own.speech(tmp_path / "late.vtt", 2, 50)
    own.text(tmp_path / "readings" / "cut.reading.json", '{"format": "pathattn-rea')
    own.text(
        tmp_path / "cases.csv",
        """slide_id,patient,split,slide,mpp,report,mask
        a,P1,train,a.tiff,,x,
        b,P1,test,b.tiff,,x,
        gone,,train,gone.tiff,,x,

        c,,tset,c.tiff,,x,
        d,,train,d.tiff,0.5 um,x,
        e,,train,e.tiff,,,
        f,,train,f.tiff,,x,f.png
        copy,,test,copy.tiff,,x,
        broken,,train,broken.tiff,,x,
        nothing,,train,,,x,
        """,
    )
    own.text(
        tmp_path / "readings.csv",
        """slide_id,reader,log,transcript,offset_s
        a,ada,good.csv,,
        a,ada,good.csv,,
        b,ada,far.csv,,
        c,ada,good.csv,late.vtt,
        z,ada,good.csv,,
        gone,ada,lost.csv,,
        d,ada,good.csv,,soon
        """,
    )
    before = sorted(tmp_path.rglob("*"))
    assert_listed(
        tmp_path,
        [
            ("cases.csv", 3, "Patient 'P1' is in train (row 2) and test (row 3)"),
            ("cases.csv", 4, "gone.tiff is missing"),
            ("cases.csv", 6, "The split is 'tset'"),
            ("cases.csv", 7, "'mpp' is '0.5 um'"),
            ("cases.csv", 8, "no report"),
            ("cases.csv", 9, "f.png is missing"),
            ("cases.csv", 10, "copy of the one in row 2"),
            ("cases.csv", 11, "Cannot read broken.tiff"),
            ("cases.csv", 12, "neither a slide nor features"),
            ("readings.csv", 3, "count twice"),
            ("readings.csv", 4, "does not fit the slide b"),
            ("readings.csv", 5, "1 of 2 utterances are outside"),
            ("readings.csv", 6, "not in cases.csv"),
            ("readings.csv", 7, "lost.csv is missing"),
            ("readings.csv", 8, "'offset_s' is 'soon'"),
            ("readings/cut.reading.json", None, "cannot be read"),
        ],
    )
    assert sorted(tmp_path.rglob("*")) == before


def test_features_must_be_of_one_kind_and_fit_their_slide(tmp_path):
    for name in "abcd":
        own.slide(tmp_path / f"{name}.tiff")
    own.features(tmp_path / "a.h5")
    own.features(tmp_path / "b.h5", width=12)
    own.features(tmp_path / "c.h5", coords=np.array([[0, 0], [0, 128], [9000, 0]]))
    own.features(tmp_path / "d.h5", coords=None)
    own.log(tmp_path / "d.csv")
    rows = "".join(f"{name},train,{name}.tiff,{name}.h5,x\n" for name in "abcd")
    own.text(tmp_path / "cases.csv", f"slide_id,split,slide,features,report\n{rows}")
    own.text(tmp_path / "readings.csv", "slide_id,log\nd,d.csv\n")
    assert_listed(
        tmp_path,
        [
            ("cases.csv", 3, "12 wide, and most others are 8 wide"),
            ("cases.csv", 4, "patches reach (9,000, 128)"),
            ("cases.csv", 5, "coordinates"),
        ],
    )


def test_a_mask_with_unclear_classes_is_settled_in_the_table(tmp_path):
    own.slide(tmp_path / "a.tiff")
    labels = np.zeros((32, 40), np.uint8)
    labels[:, 10:20], labels[:, 20:] = 2, 4
    Image.fromarray(labels).save(tmp_path / "a.png")
    cases = "slide_id,split,slide,mask,report,tumour_classes\na,test,a.tiff,a.png,x,{}\n"
    own.text(tmp_path / "cases.csv", cases.format(""))
    assert_listed(tmp_path, [("cases.csv", 2, "tumour_classes")])
    own.text(tmp_path / "cases.csv", cases.format("3 | 4|5"))
    assert_listed(tmp_path, [])
    assert pa.open_cohort(tmp_path)["a"].mask().tumour().values.mean() == 0.5


def test_an_unreadable_table_does_not_hide_the_other_files_problems(tmp_path):
    own.text(tmp_path / "cases.csv", "slide_id,split,slide,report\na,train,a.tiff,x\n")
    own.text(tmp_path / "readings.csv", "slide_id\na\n")
    own.text(tmp_path / "cohort.json", "{")
    expected = [("cohort.json", None, "not valid JSON"), ("readings.csv", None, "named 'log'")]
    assert_listed(tmp_path, [("cases.csv", 2, "missing"), *expected])


def test_a_folder_without_cases_is_no_cohort(tmp_path):
    with pytest.raises(pa.InputError, match="has no cases.csv"):
        pa.check_cohort(tmp_path)

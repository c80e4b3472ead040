import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import pathattn_lib as pa
from pathattn_lib.cohorts.matching import SlideNames
from tests.cohorts import own_files as own

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TCGA = [f"TCGA-2A-A8V{p}-01Z-00-DX{n}.2C2B-EC{p}{n}" for p, n in ("L1", "L2", "M1")]


def touch(folder, *names):
    """Making a cohort opens no slide, so empty files do."""
    for name in names:
        own.made(folder / name).touch()
    return folder


@pytest.fixture
def lab(tmp_path):
    lab = tmp_path / "my lab"
    for name in ("case_1", "case_10", "case_2"):
        own.slide(lab / "scans" / f"{name}.tiff")
    rows = "case_1.tiff;Gleason 3+4;Leeds\nCASE_10;Benign;Lyon\ncase_2;Gleason 4+5;Lyon\n"
    own.text(lab / "reports.csv", f"File name;Report text;hospital\n{rows}")
    return lab


def test_folders_of_exports_become_a_cohort(lab):
    own.log(lab / "logs" / "case_1_ada.csv", x=100)
    own.log(lab / "logs" / "ben" / "case_1.csv", x=300)
    own.camicroscope(lab / "logs" / "all.json", ("case_10", "cy", 50), ("case_2", "di", 70))
    own.speech(lab / "speech" / "case_1" / "Ben.vtt")
    own.text(lab / "speech" / "case_1" / "Ben.json", "Whisper writes every format")
    own.speech(lab / "speech" / "case_2.vtt", words="cribriform")
    own.text(lab / "masks" / "case_10-labels.png", "")
    touch(lab, "scans/._case_1.tiff", "scans/thumbnails/case_1.jpg", "scans/case_2_mask.tiff")
    cohort = pa.create_cohort(
        lab / "cohort",
        lab / "scans",
        lab / "reports.csv",
        logs=lab / "logs",
        transcripts=lab / "speech",
        masks=lab / "masks",
        out_px=112,
    )
    heard = {
        (case.slide_id, each.reader): (each.viewports["x"][0], [u.text for u in each.utterances])
        for case in cohort
        for each in case.readings()
    }
    assert heard == {
        ("case_1", "ada"): (100, []),
        ("case_1", "ben"): (300, ["perineural invasion here"]),
        ("case_10", "cy"): (50, []),
        ("case_2", "di"): (70, ["cribriform"]),
    }
    assert [case.mask_path is not None for case in cohort] == [False, True, False]
    assert (cohort["case_10"].report, cohort["case_10"].extra) == ("Benign", {"hospital": "Lyon"})
    assert cohort.table["slide"][0] == "../scans/case_1.tiff"
    assert cohort.settings.out_px == 112


def test_unclear_headings_are_explained_once_for_all_logs(lab):
    table = "slide,time,x,y,zoom\ncase_1,0,200,100,7.5\ncase_2,0,300,100,12.5\n"
    own.text(lab / "logs" / "all.csv", table)
    own.log(lab / "logs" / "case_10.csv")
    given = {"slides": lab / "scans", "logs": lab / "logs"}
    with pytest.warns(UserWarning, match="all.csv.*columns={'magnification': 'zoom'}"):
        pa.create_cohort(lab / "unexplained", **given)
    with pytest.raises(pa.InputError, match="No log can be read with columns"):
        pa.create_cohort(lab / "cohort", **given, columns={"magnification": "zom"})
    cohort = pa.create_cohort(lab / "cohort", **given, columns={"magnification": "zoom"})
    powers = [case.readings()[0].viewports.magnification[0] for case in cohort]
    assert powers == pytest.approx([7.5, 20, 12.5])


def test_a_qupath_projects_recordings_go_to_its_images_not_to_its_entry_numbers(tmp_path):
    scans, project = touch(tmp_path / "scans", "1.svs", "2.svs"), tmp_path / "project"
    images = [{"entryID": 1, "imageName": "2.svs"}, {"entryID": 2, "imageName": "1.svs - Series 1"}]
    own.text(project / "project.qpproj", json.dumps({"images": images}))
    touch(project, "data/1/server.json", "classifiers/classes.json")
    touch(project, "data/1/recordings/ada.tsv", "data/2/recordings/ben.tsv")
    cohort = pa.create_cohort(tmp_path / "cohort", scans, logs=project)
    assert [[source.reader for source in case.sources()] for case in cohort] == [["ben"], ["ada"]]


def test_accents_match_however_the_disk_stores_them(tmp_path):
    scans = touch(tmp_path / "scans", "Mu\u0308ller.svs")
    reports = own.text(tmp_path / "reports.csv", "slide,report\nM\u00fcller,Benign\n")
    log = own.log(tmp_path / "logs" / "Mu\u0308ller_ada.csv")
    [case] = pa.create_cohort(tmp_path / "cohort", scans, reports, logs=log.parent)
    assert (case.report, case.sources()[0].reader) == ("Benign", "ada")


def test_logs_and_whispers_files_may_share_a_folder(lab):
    both = lab / "sessions"
    for name in ("case_1_ada", "case_2_ada"):
        own.log(both / f"{name}.csv")
        own.text(both / f"{name}.json", '{"segments": [{"start": 1, "end": 2, "text": "PNI"}]}')
    own.speech(both / "case_1_ada.vtt", words="PNI")
    own.text(both / "case_1_ada.tsv", "start\tend\ttext\n1000\t2000\tPNI\n")
    own.text(both / "case_1_ada.txt", "PNI\n")
    cohort = pa.create_cohort(lab / "cohort", lab / "scans", logs=both, transcripts=both)
    heard = [[each.utterances[0].text for each in case.readings()] for case in cohort]
    assert heard == [["PNI"], [], ["PNI"]]


def test_mpp_is_for_the_slides_that_state_none(lab):
    Image.new("RGB", (64, 64)).save(lab / "scans" / "core.png")
    cohort = pa.create_cohort(lab / "cohort", lab / "scans", mpp=0.25)
    assert [cohort[name].slide().mpp for name in ("case_1", "core")] == [own.MPP, 0.25]


@pytest.mark.parametrize("moved", ["", "cohort"])
def test_a_cohort_moves_with_its_slides_or_without_them(lab, tmp_path, moved):
    pa.create_cohort(lab / "cohort", lab / "scans", lab / "reports.csv")
    target = own.made(tmp_path / "far" / "away")
    shutil.move(lab / moved, target)
    assert pa.check_cohort(target if moved else target / "cohort") == []


def test_tables_are_never_overwritten(lab):
    table = own.text(lab / "cohort" / "readings.csv", "mine")
    with pytest.raises(pa.InputError, match="readings.csv exists, and is never overwritten"):
        pa.create_cohort(lab / "cohort", lab / "scans", lab / "reports.csv")
    assert [path.read_text(encoding="utf-8") for path in table.parent.iterdir()] == ["mine"]


def test_seeded_splits_keep_patients_together(tmp_path):
    scans = touch(tmp_path / "scans", *(f"P{n}_{block}.svs" for n in range(20) for block in "AB"))
    rows = "".join(f"P{n},text {n}\n" for n in range(20))
    reports = own.text(tmp_path / "reports.csv", f"Patient ID,Diagnosis\n{rows}")
    first, again, other = (
        pa.create_cohort(tmp_path / name, scans, reports, seed=seed).table
        for name, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    assert first["split"].value_counts().to_dict() == {"train": 28, "test": 8, "val": 4}
    assert (first.groupby("patient")["split"].nunique() == 1).all()
    assert first.set_index("slide_id").at["P1_B", "report"] == "text 1"
    assert first["split"].tolist() == again["split"].tolist() != other["split"].tolist()


def histgen(path, **splits):
    items = {key: [{"id": name, "report": "x"} for name in names] for key, names in splits.items()}
    return own.text(path, json.dumps(items))


def test_official_splits_are_kept_for_features_alone(tmp_path):
    names = [f"patches/{name}.h5" for name in TCGA]
    bags = touch(tmp_path / "clam", *names, *(f"pt_files/{name}.pt" for name in TCGA))
    reports = histgen(tmp_path / "a.json", train=[*TCGA[:2], "TCGA-ZZ-0000"], val=[], test=TCGA[2:])
    with pytest.warns(UserWarning, match="reports of no case: TCGA-ZZ-0000"):
        cohort = pa.create_cohort(tmp_path / "cohort", reports=reports, features=bags)
    assert [(case.split, case.features_path.suffix, case.slide_path) for case in cohort] == [
        (split, ".pt", None) for split in ("train", "train", "test")
    ]


def test_official_splits_that_leak_are_refused_or_set_aside(tmp_path):
    scans = touch(tmp_path / "scans", *(f"{name}.svs" for name in TCGA))
    reports = histgen(tmp_path / "a.json", train=TCGA[::2], test=TCGA[1:2])
    with pytest.raises(pa.InputError, match="Patient 'TCGA-2A-A8VL'.*set_aside_leaks"):
        pa.create_cohort(tmp_path / "cohort", scans, reports)
    cohort = pa.create_cohort(tmp_path / "cohort", scans, reports, set_aside_leaks=True)
    assert [case.split for case in cohort] == ["showcase", "test", "train"]


def test_pat_readings_and_patient_reports_find_their_tcga_slides(tmp_path):
    for name in TCGA:
        own.slide(tmp_path / "gdc" / name[-4:] / f"{name}.tiff")
    pat = [{"name": "TCGA-2A-A8VL.jpg", "X": [40], "Y": [32], "M": [10], "subject": 7}]
    reports = own.text(tmp_path / "r.csv", "id,text\nTCGA-2A-A8VL,one\nTCGA-2A-A8VM,two\n")
    logs = own.text(tmp_path / "pat.json", json.dumps(pat))
    cohort = pa.create_cohort(tmp_path / "cohort", tmp_path / "gdc", reports, logs=logs)
    assert [(case.report, case.has_readings) for case in cohort] == [
        ("one", True),
        ("one", False),
        ("two", False),
    ]
    [reading] = cohort[TCGA[0]].readings()
    assert reading.viewports[["x", "y"]].to_numpy().tolist() == [[160, 256]]


def test_the_real_wsi_bench_file_makes_a_test_split(tmp_path, real_data):
    path = real_data / "reports" / "wsi_bench_prad.json"
    bags = touch(tmp_path / "pt", *(item["image"] for item in json.loads(path.read_bytes())))
    cohort = pa.create_cohort(tmp_path / "cohort", reports={"test": path}, features=bags)
    assert len(cohort.split("test")) == 11
    assert all("Gleason" in case.report and "<image>" not in case.question for case in cohort)


def test_what_belongs_to_no_case_is_named(lab):
    own.slide(lab / "scans" / "extra.tiff")
    own.log(lab / "logs" / "case_3.csv")
    touch(lab, "speech/case_1.wav")
    with pytest.warns(UserWarning) as caught:
        cohort = pa.create_cohort(
            lab / "cohort",
            lab / "scans",
            lab / "reports.csv",
            logs=lab / "logs",
            transcripts=lab / "speech",
        )
    for warning, name in zip(caught, ("extra", "case_3.csv", "case_1.wav"), strict=True):
        assert name in str(warning.message)
    assert cohort["extra"].split == "showcase"


@pytest.mark.parametrize(
    ("extra", "rows", "message"),
    [
        ("scans/old/case_1.tiff", "case_1,x", "could be the slide of 'case_1'"),
        ("notes.txt", "case_1,x\ncase_1,y", "two values of 'report'"),
        ("notes.txt", "slide 1,x", "No report is of these slides"),
    ],
)
def test_ambiguity_is_refused_before_anything_is_written(lab, extra, rows, message):
    touch(lab, extra)
    reports = own.text(lab / "reports.csv", f"slide,report\n{rows}\n")
    with pytest.raises(pa.InputError, match=message):
        pa.create_cohort(lab / "cohort", lab / "scans", reports)
    assert not (lab / "cohort").exists()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("case_1.csv", ("case_1", "")),
        ("CASE_10 - Dr Ada.csv", ("case_10", "Dr Ada")),
        ("ada_case_1.csv", ("case_1", "ada")),
        ("case_1_2.csv", ("case_1_2", "")),
        ("case_100.csv", None),
        ("case_1 or case_10.csv", None),
        ("S (2)/ada.csv", ("S (2)", "ada")),
        (f"{TCGA[0]}-labels.png", (TCGA[0], "labels")),
        ("TCGA-2A-A8VL-01Z-00-DX1_ada.tsv", (TCGA[0], "ada")),
    ],
)
def test_files_are_matched_by_whole_words(name, expected):
    names = SlideNames(["case_1", "case_10", "case_1_2", "S (2)", TCGA[0]])
    assert names.within(Path("logs", name), Path("logs")) == expected


def test_pooled_features_with_their_tiles_pass_the_check(lab):
    import torch

    tiles = torch.tensor([[0, 0], [128, 0], [256, 0]])
    torch.save(
        {"features": torch.ones(576, 4), "coords": tiles}, own.made(lab / "pt" / "case_1.pt")
    )
    own.log(lab / "logs" / "case_1.csv")
    slide = lab / "scans" / "case_1.tiff"
    cohort = pa.create_cohort(
        lab / "c", slide, features=lab / "pt", logs=lab / "logs", patch_px=128
    )
    assert (cohort.bag("case_1").patch_px, pa.check_cohort(cohort.folder)) == (128, [])


def test_real_slides_are_refused_only_for_their_scale(tmp_path, real_data):
    cohort = pa.create_cohort(tmp_path, real_data / "slides")
    problems = pa.check_cohort(tmp_path)
    assert all("mpp column" in problem.message for problem in problems), problems
    sound = {case.slide_id for case in cohort if case.row not in {p.row for p in problems}}
    assert {"panda_biopsy", "cmu-1-small-region"} <= sound
    assert not {"boxes", "ZT80_38_A_1_13", "tcga-cr-7395-01a-01-ts1"} & sound

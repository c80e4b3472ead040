import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pathattn_lib.cohorts.report_files import read_reports
from pathattn_lib.errors import InputError
from tests.cohorts import own_files as own

REPORT = "Microscopic observation of the pathology slide reveals pattern 4."


def talk(slide, answer):
    turns = [{"from": "human", "value": "<image>\nWhat is it?"}, {"from": "gpt", "value": answer}]
    return {"id": f"{slide}-1", "image": f"TCGA-PRAD/{slide}.pt", "conversations": turns}


def question(slide, task, answer):
    return {"image": f"TCGA-PRAD/{slide}.pt", "question": "Q", "T-answer": answer, "metadata": task}


FILES = {
    "annotation.json": json.dumps(
        {"train": [{"id": "a.1", "report": REPORT, "split": "ignored"}], "val": [], "test": []}
    ),
    "WSI-Bench-train.json": json.dumps([talk("a.1", "B"), talk("a.1", REPORT), talk("b", "Yes")]),
    "1_Report_test.json": json.dumps([talk("a.1", REPORT)]),
    "latest.json": json.dumps([talk("a.1", REPORT)]),
    "questions.jsonl": "\n".join(
        json.dumps(question(*item)) for item in [("b", "Grade", "7"), ("a.1", "Report", REPORT)]
    ),
    "table.csv": f"Slide,Text,Set\na.1,{REPORT},Validation\n",
}


@pytest.mark.parametrize(
    ("name", "split"), list(zip(FILES, ["train", "train", "test", "", "test", "val"], strict=True))
)
def test_each_format_gives_its_reports_and_official_split(tmp_path, name, split):
    [found] = read_reports(own.text(tmp_path / name, FILES[name]))
    assert (found["slide_id"], found["report"], found["split"]) == ("a.1", REPORT, split)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"train": [{"id": "a"}]}', "'train' item 1 has no text in 'report'"),
        ("a.json", '[{"image": "a.pt", "conversations": []}]', "item 1 has no text"),
        ("a.json", '{"cases": 3}', "holds no reports"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.csv", "report\nx\n", "no column named 'slide_id' or 'patient'"),
        ("a.csv", "slide,report\n,x\n", "row 2 names no slide"),
        ("a.csv", "slide,report,split\na,x,fold 1\n", "row 2: the split is 'fold 1'"),
    ],
    ids=range(7),
)
def test_refusals_name_the_place(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_reports(own.text(tmp_path / name, content))


@settings(
    derandomize=True, max_examples=200, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.sampled_from([name for name in FILES if "json" in name]),
    st.floats(0, 0.999),
    st.none() | st.sampled_from('"{}[],:0\0'),
)
def test_damaged_json_is_refused_or_harms_only_its_own_text(tmp_path, name, where, junk):
    whole = FILES[name]
    at = int(where * len(whole))
    damaged = whole[:at] + ("" if junk is None else junk + whole[at + 1 :])
    try:
        found = read_reports(own.text(tmp_path / name, damaged))
    except InputError as error:
        assert name in str(error)
    else:
        assert junk is not None
        assert [len(report["report"]) for report in found] == [len(REPORT)]

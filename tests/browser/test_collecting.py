"""A reader's session, from the worklist to a corrected transcript and a cohort's map."""

import re
import shutil

import pytest

import pathattn_lib as pa
from tests.browser.lab import expect, press, sharp, wait_for

pytestmark = pytest.mark.browser


def test_a_worklist_resumes_and_leaves_a_cohorts_readings(notebook, lab, tmp_path):
    for name in ("a", "b", "c"):
        shutil.copy(lab.root / "marked.tiff", tmp_path / f"{name}.tiff")
    code = f"pa.Worklist({str(tmp_path)!r}, reader='Ada', expertise='specialist', height=300)"
    cell = notebook.run(code)
    viewer = sharp(cell.locator(".pa-viewer"))
    press(viewer, "Record")
    expect(cell.get_by_role("button", name="Next unread")).to_be_disabled()
    wait_for(lambda: viewer.get_by_text(re.compile("Recording 0:(?!00)")).count(), "a second")
    press(viewer, "Stop")
    expect(cell).to_contain_text("1 of 3 read")
    expect(viewer).to_contain_text("Saved")
    press(cell, "Next unread")
    expect(viewer.locator(".pa-title")).to_have_text("b")

    notebook.clear()
    expect(notebook.view(code).locator(".pa-title")).to_have_text("b")

    notebook.clear()
    editor = notebook.run(f"pa.TranscriptEditor({str(tmp_path / 'readings')!r})")
    press(editor, "Add an utterance")
    line = editor.get_by_placeholder("Nothing said").first
    line.fill("Cribriform glands, <b>pattern four</b>.")
    line.press("Enter")
    expect(editor).to_contain_text("→ Gleason pattern")
    expect(editor).to_contain_text("Saved.")

    cohort = pa.create_cohort(tmp_path, slides=tmp_path)
    assert [len(case.readings()) for case in cohort] == [1, 0, 0]
    assert cohort["a"].readings()[0].expertise == "specialist"
    assert cohort["a"].saliency("gleason").at([[2500, 1750]]) == pytest.approx(1, abs=0.05)

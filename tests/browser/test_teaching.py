"""Notebook 06 as a trainee meets it, in a kernel of its own."""

from pathlib import Path

import psutil
import pytest

from tests.browser.lab import expect, pixels, sharp, wait_for

pytestmark = pytest.mark.browser

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "06_read_like_an_expert.ipynb"
SHOW_EXERCISE = """() => {  // some versions of JupyterLab hide the cells that are out of view
    const notebook = jupyterapp.shell.currentWidget.content;
    const sources = notebook.widgets.map((cell) => cell.model.sharedModel.getSource());
    const index = sources.findIndex((code) => code.includes("pa.Exercise("));
    return notebook.scrollToItem(index, "start");
}"""


def test_a_trainees_whole_path(new_notebook):
    notebook = new_notebook(NOTEBOOK)
    notebook.run_all()
    notebook.page.evaluate(SHOW_EXERCISE)
    page = notebook.page.locator(".jp-OutputArea", has_text="Read this slide").last
    submit = page.get_by_role("button", name="Submit")
    expect(page).to_contain_text("Nothing is recorded yet")
    expect(page).to_contain_text("The experts are simulated")
    expect(page).to_contain_text("no histology reference")
    expect(submit).to_be_disabled()

    page.scroll_into_view_if_needed()
    blind = sharp(page.locator(".pa-viewer"))
    blind.get_by_role("button", name="Record").click()
    expect(page).to_contain_text("Press Stop")
    blind.get_by_role("button", name="40×").click()
    expect(blind.get_by_role("status", name="Recorder")).to_contain_text("0:02")
    blind.get_by_role("button", name="Stop").click()
    page.get_by_label("Gleason score").select_option(label=notebook.value("lesson.key['gleason']"))
    submit.click()

    expect(page).to_contain_text("You agree with the teacher's key on 1 of 5")
    yours, theirs, player = (page.locator(".pa-viewer").nth(place) for place in range(3))
    theirs.scroll_into_view_if_needed()
    red, green, blue = pixels(sharp(theirs).locator(".pa-stage")).transpose(2, 0, 1)
    assert (green > red + 20).mean() > 0.005 and (red > green + 20).any()  # the map, and stain

    page.get_by_role("button", name="Fly to region 1").click()
    zoom = notebook.value("exercise.feedback.comparison.missed[0].magnification")
    for viewer in (yours, theirs):
        shown = viewer.get_by_label("Magnification")
        wait_for(lambda s=shown: abs(float(s.inner_text()[:-1]) / zoom - 1) < 0.06, "the flight")

    player.get_by_role("button", name="Play").click()
    expect(player).to_contain_text("0:01")
    expect(page.locator("img.widget-image")).to_have_count(2)
    page.get_by_role("button", name="Try again").click()
    expect(page).to_contain_text("Nothing is recorded yet")
    assert notebook.value("lesson.class_table()['right'].tolist()")[-1] == 1

    assert not notebook.value("'torch' in __import__('sys').modules")
    assert psutil.Process(notebook.value("os.getpid()")).memory_info().rss < 1e9

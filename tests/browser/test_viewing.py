"""What is on the screen, judged from screenshots of a slide with a marker at a known place."""

import numpy as np
import pytest

from tests.browser.lab import expect, pixels, press, sharp, wait_for, zoom_to
from tests.browser.marked import (
    MARKER,
    MARKER_CENTRE,
    MPP,
    box_of,
    is_black,
    is_pink,
    is_yellow,
    stripe_contrast,
)

pytestmark = pytest.mark.browser

HOT_PATCH = f"""
corners = np.mgrid[0:4864:256, 0:3328:256].reshape(2, -1).T
hot = pa.Heatmap.from_patches(corners, 256, (corners == {MARKER[:2]}).all(axis=1))
"""
HOSTILE = "<img src=//elsewhere.invalid/x onerror=window.injected=1><b>bold</b>"


def stage(viewer):
    return pixels(viewer.locator(".pa-surface"))


def magnification(viewer):
    return viewer.get_by_label("Magnification", exact=True)


def test_tissue_appears_and_sharpens_with_a_true_scale(notebook):
    viewer = notebook.view("viewer = pa.Viewer(slide)\nviewer")
    assert is_pink(stage(viewer)).mean() > 0.5

    zoom_to(viewer, 20)
    assert stripe_contrast(stage(sharp(viewer))) > 30
    expect(viewer.locator(".pa-scale")).to_have_text("50 µm")
    assert viewer.locator(".pa-rule").bounding_box()["width"] == pytest.approx(50 / MPP, abs=1)

    navigator = viewer.locator(".pa-navigator")
    box = navigator.bounding_box()
    navigator.click(position={"x": 0.947 * box["width"], "y": 0.914 * box["height"]})
    left, top, right, bottom = box_of(is_black(stage(sharp(viewer))))
    assert (right - left, bottom - top) == pytest.approx((256, 256), abs=2)


def test_overlays_land_on_the_marker_at_three_zooms(notebook):
    viewer = notebook.view(f"""{HOT_PATCH}
labels = pa.Mask((hot.values > 0.5) * 3, hot.rect, {{3: "pattern 3"}})
viewer = pa.Viewer(slide).add_heatmap(hot, "Hot").add_mask(labels, "Labels")
viewer.opacity, viewer.threshold = 1, 0.5
viewer.fly_to({MARKER_CENTRE[0] + 30}, {MARKER_CENTRE[1] - 20}, 2)""")
    for zoom in (2, 10, 20):
        zoom_to(viewer, zoom)
        viewer.get_by_label("Map", exact=True).select_option("None")
        bare = stage(sharp(viewer))
        marker = box_of(is_black(bare))
        assert marker[2] - marker[0] == pytest.approx(256 * zoom * MPP / 10, abs=2)
        for menu, name in (("Mask", "Labels"), ("Map", "Hot")):
            viewer.get_by_label(menu, exact=True).select_option(name)
            painted = np.abs(stage(sharp(viewer)) - bare).max(axis=-1) > 20
            assert box_of(painted) == pytest.approx(marker, abs=2)
            viewer.get_by_label(menu, exact=True).select_option("None")


def test_a_busy_kernel_leaves_a_thumbnail_and_working_sliders(notebook):
    viewer = notebook.view(f"{HOT_PATCH}\npa.Viewer(slide).add_heatmap(hot.smoothed(200), 'Hot')")
    with notebook.kernel_busy():
        viewer.get_by_label("Opacity").fill("1")
        wide = wait_for(lambda: is_yellow(stage(viewer)).sum(), "an opaque map")
        viewer.get_by_label("Threshold").fill("0.99")
        wait_for(lambda: is_yellow(stage(viewer)).sum() < wide / 2, "a higher threshold")
        zoom_to(viewer, 20)
        expect(viewer.get_by_text("Waiting for the kernel")).to_be_visible()
        assert is_pink(stage(viewer)).mean() > 0.9
        assert stripe_contrast(stage(viewer)) < 15
    assert stripe_contrast(stage(sharp(viewer))) > 30


def test_ipywidgets_controls_drive_the_layer_its_opacity_and_its_threshold(notebook):
    cell = notebook.run(f"""{HOT_PATCH}
import ipywidgets as widgets
viewer = pa.Viewer(slide).add_heatmap(hot.smoothed(200), "Hot")
layer = widgets.Dropdown(options=["", "Hot"])
widgets.link((viewer, "heatmap"), (layer, "value"))
sliders = dict(opacity=widgets.FloatSlider(max=1), threshold=widgets.FloatSlider(max=1))
for trait, slider in sliders.items():
    widgets.jslink((viewer, trait), (slider, "value"))
widgets.VBox([widgets.HBox([layer, *sliders.values()]), viewer])""")
    viewer = sharp(cell.locator(".pa-viewer"))
    opacity, threshold = (cell.get_by_role("slider").nth(place) for place in (0, 1))
    opacity.press("End")
    expect(viewer.get_by_label("Opacity")).to_have_value("1")
    wide = wait_for(lambda: is_yellow(stage(viewer)).sum(), "an opaque map")
    threshold.press("End")
    wait_for(lambda: is_yellow(stage(viewer)).sum() < wide / 2, "a higher threshold")
    cell.locator(".widget-dropdown select").select_option(index=0)
    expect(viewer.locator(".pa-legend")).to_be_hidden()


def test_keys_steer_the_slide_and_not_the_notebook(notebook):
    viewer = notebook.view(f"{HOT_PATCH}\npa.Viewer(slide).fly_to(4300, 3200, 4).add_heatmap(hot)")
    viewer.locator(".pa-stage").click(position={"x": 200, "y": 200})
    keyboard = notebook.page.keyboard
    keyboard.press("h")
    expect(viewer.locator(".pa-legend")).to_contain_text("Hidden")
    before = stage(viewer)
    keyboard.press("ArrowUp")
    moved = box_of(is_black(stage(sharp(viewer)))) - box_of(is_black(before))
    assert moved == pytest.approx([0, len(before) / 4] * 2, abs=2)

    for key in "++1mddbx":  # to JupyterLab: make a heading, delete the cell, add one, cut it
        keyboard.press(key)
    expect(magnification(viewer)).to_have_text("8×")
    expect(notebook.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(1)

    notebook.page.mouse.wheel(0, -100)
    expect(magnification(viewer)).to_have_text("10.4×")


def test_linked_viewers_follow_each_other_and_two_views_of_one_both_work(notebook):
    cell = notebook.run("""
        left, right = pa.Viewer(slide, height=300), pa.Viewer(slide, height=300)
        pa.link_viewers(left, right)
    """)
    left, right = (sharp(cell.locator(".pa-viewer").nth(index)) for index in (0, 1))
    zoom_to(right, 20)
    expect(magnification(left)).to_have_text("20×")

    again = notebook.view("left")
    notebook.run(f"left.fly_to(*{MARKER_CENTRE}, 10);")
    for viewer in (left, right, again):
        expect(magnification(viewer)).to_have_text("10×")
        screen = stage(sharp(viewer))
        centre = box_of(is_black(screen)).reshape(2, 2).mean(axis=0)
        assert centre == pytest.approx(np.array(screen.shape[1::-1]) / 2, abs=2)


def test_a_sentence_shows_its_own_attention_and_markup_stays_text(notebook):
    viewer = notebook.view(f"""
        from types import SimpleNamespace as Part
        west, east = (pa.Heatmap(np.eye(2)[[side]], (0, 0, *slide.size)) for side in (0, 1))
        sentences = [Part(text="West.", support=west), Part(text={HOSTILE!r}, support=east)]
        report = Part(text="", support=west, sentences=sentences)
        viewer = pa.Viewer(slide, note={HOSTILE!r}).add_report(report, {HOSTILE!r})
        viewer.opacity = 1
        viewer.record("unused", reader={HOSTILE!r})
    """)

    def hot_side():
        screen = stage(sharp(viewer))
        return "west" if box_of(is_yellow(screen))[0] < screen.shape[1] / 2 else "east"

    assert hot_side() == "west"
    viewer.locator(".pa-sentence").last.click()
    assert hot_side() == "east"
    expect(viewer.locator(".pa-legend")).to_contain_text("sentence 2")
    press(viewer, "West.")
    assert hot_side() == "west"

    for place in (".pa-sentence >> nth=1", ".pa-note", ".pa-legend", ".pa-small.pa-muted"):
        expect(viewer.locator(place)).to_contain_text(HOSTILE)
    assert notebook.page.evaluate("window.injected") is None


def test_the_chosen_one_of_ten_reports_comes_into_view_and_needs_no_sentences(notebook):
    viewer = notebook.view(f"""{HOT_PATCH}
from types import SimpleNamespace as Part
viewer = pa.Viewer(slide, height=200)
for arm in range(10):
    viewer.add_report(Part(text=f"Text {{arm}}", support=hot, sentences=[]), f"Arm {{arm}}")
viewer""")
    text = viewer.get_by_role("button", name="Text 7")
    expect(text).not_to_be_in_viewport()
    viewer.get_by_label("Map", exact=True).select_option("Arm 7")
    expect(text).to_be_in_viewport()
    text.click()
    expect(viewer.locator(".pa-legend")).to_contain_text("Arm 7, sentence 1")


def test_a_viewer_set_up_in_one_cell_survives_a_reload(notebook):
    viewer = notebook.view(f"""{HOT_PATCH}
viewer = pa.Viewer(slide)
display(viewer)
viewer.add_heatmap(hot, "Hot").fly_to(*{MARKER_CENTRE}, 10).record("unused", reader="Ada")
viewer.opacity = 1""")
    before = box_of(is_yellow(stage(viewer)))
    notebook.reload()
    expect(magnification(viewer)).to_have_text("10×")
    assert box_of(is_yellow(stage(sharp(viewer)))) == pytest.approx(before, abs=2)
    expect(viewer.get_by_role("button", name="Record")).to_be_enabled()

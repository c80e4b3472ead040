"""Figures are checked in their rendered pixels."""

import tracemalloc
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import pathattn_lib as pa
from benchmarks.figure import write_blank_slide
from pathattn_lib.slides.pyramid import write_pyramid

MARKER = (512, 256, 256, 256)  # the last full cell of a 1000 x 700 slide
COORDS = np.array([(x, y) for y in (0, 256) for x in (0, 256, 512)])
HOT = np.array([0, 0, 0, 0, 0, 1])
CROP = (450, 200, 400, 380)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    image = np.full((700, 1000, 3), 255, np.uint8)
    image[256:512, 512:768] = (200, 0, 200)
    path = tmp_path_factory.mktemp("figures") / "marker.tiff"
    write_pyramid(path, image, 2.0)
    return pa.open_slide(path)


@pytest.fixture(scope="module")
def reading():
    views = pd.DataFrame({"time_s": np.arange(40) / 10, "y": 384.0, "width": 400, "height": 200})
    views = views.assign(x=np.repeat([100.0, 640], 20), magnification=np.repeat([2.0, 20], 20))
    said = [pa.Utterance(3.1, 3.9, "There is perineural invasion.")]
    return pa.Reading(views, said, simulated=True)


def painted(ax, colour):
    """The bounding rectangle, on the slide, of the panel's pixels that `colour` picks."""
    ax.figure.canvas.draw()
    image = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3].astype(int)
    rows, columns = np.nonzero(colour(*image.transpose(2, 0, 1)))
    centres = np.column_stack([columns, rows]) + 0.5
    inside = ((centres > ax.bbox.min) & (centres < ax.bbox.max)).all(axis=1)
    xy = ax.transData.inverted().transform(centres[inside])
    return (*xy.min(axis=0), *np.ptp(xy, axis=0))


def yellow(red, green, blue):
    return (red - blue > 60) & (green - blue > 60)


def centre(rect):
    return rect[0] + rect[2] / 2, rect[1] + rect[3] / 2


def words(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("rect", [None, CROP])
def test_everything_sits_on_the_marker(slide, rect):
    stained = pa.plot_slide(slide, rect)
    found = painted(stained, lambda red, green, blue: red - green > 100)
    assert found == pytest.approx(MARKER, abs=4)

    heat = pa.Heatmap.from_patches(COORDS, 256, HOT, rect=(0, 0, 1000, 700))
    for ax in (
        pa.plot_heatmap(slide, heat, rect),
        pa.plot_comparison(slide, {"a": heat, "b": heat}, rect=rect).axes[1],
    ):
        assert centre(painted(ax, yellow)) == pytest.approx(centre(MARKER), abs=8)

    mask = pa.Mask(3 * HOT.reshape(2, 3), (0, 0, 768, 512), {3: "pattern 3"})
    for ax in (
        pa.plot_mask(slide, mask, rect),
        pa.plot_patches(slide, COORDS, 256, HOT, rect=rect),
    ):
        assert painted(ax, yellow) == pytest.approx(MARKER, abs=4)


def test_a_map_that_leaves_the_slide_does_not_move_the_view(slide):
    ax = pa.plot_heatmap(slide, pa.Heatmap(np.ones((2, 2)), (-500, -500, 4000, 4000)))
    assert (ax.get_xlim(), ax.get_ylim()) == ((0, 1000), (700, 0))


@pytest.mark.parametrize(("mpp", "label", "length_px"), [(2, "500 µm", 250), (10, "2 mm", 200)])
def test_the_scale_bar_is_true(slide, mpp, label, length_px):
    ax = pa.plot_slide(replace(slide, mpp=mpp))
    assert label in words(ax.figure)
    dark = painted(ax, lambda red, green, blue: red + green + blue < 200)
    assert dark[2] == pytest.approx(length_px, abs=8)


def test_panels_share_one_scale_and_reports_stay_text(slide):
    faint, strong = (pa.Heatmap([[0, peak]], (0, 0, 1000, 700)) for peak in (1, 4))
    reports = {"Reference": r"costs $\nonsense$", "strong": "word " * 5000}
    figure = pa.plot_comparison(slide, {"faint": faint, "strong": strong}, reports, note="Drawn.")
    figure.canvas.draw()
    assert [ax.images[-1].get_clim() for ax in figure.axes[1:3]] == [(0, 4)] * 2
    assert figure.axes[0].get_xlabel() == reports["Reference"] and "Drawn." in words(figure)
    assert figure.axes[2].get_xlabel().endswith("…")


def test_an_empty_map_leaves_the_slide_clear(slide):
    ax = pa.plot_heatmap(slide, pa.Heatmap(np.zeros((2, 2)), (0, 0, 1000, 700)))
    assert not ax.images[-1].to_rgba(ax.images[-1].get_array())[..., 3].any()


def test_a_scanpath_shows_zoom_and_says_that_it_is_simulated(slide, reading):
    ax = pa.plot_scanpath(slide, pa.scanpath(reading))
    assert centre(painted(ax, yellow)) == pytest.approx((640, 384), abs=4)
    assert "Simulated reader." in words(ax.figure)
    still = pa.scanpath(reading, min_dwell_s=99)
    assert not len(pa.plot_scanpath(slide, still).collections[0].get_offsets())


def test_a_timeline_has_a_lane_for_each_finding_that_was_seen(reading):
    ax = pa.plot_timeline(reading)
    lanes = [label.get_text() for label in ax.get_yticklabels()]
    assert lanes == ["2×", "4×", "10×", "20×", "Perineural invasion", "Speech"]
    span = ax.collections[0].get_paths()[0].get_extents()
    assert (span.x0, span.x1) == pytest.approx((2, 4))


def test_refusals(slide):
    with pytest.raises(pa.InputError, match="6 patches and 2 values"):
        pa.plot_patches(slide, COORDS, 256, [1, 2])
    with pytest.raises(pa.InputError, match="is empty"):
        pa.plot_slide(slide, (5, 5, 0, 10))


def test_a_huge_slide_needs_no_slide_sized_array(tmp_path):
    slide = write_blank_slide(tmp_path / "huge.tiff")
    corner = np.array([[99_000, 79_000]])
    tracemalloc.start()
    ax = pa.plot_heatmap(slide, pa.Heatmap.from_patches(corner, 1000, [1]))
    ax.figure.canvas.draw()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert slide.size == (100_000, 80_000) and peak < 100e6
    assert centre(painted(ax, yellow)) == pytest.approx((99_500, 79_500), abs=250)

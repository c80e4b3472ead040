import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from pathattn_lib.errors import InputError
from pathattn_lib.slides.heatmap import Heatmap


def test_points_read_their_cell_and_zero_outside():
    heatmap = Heatmap([[1, 2, 3], [4, 5, 6]], (100, 50, 30, 40))
    points = [[100, 50], [129.9, 89.9], [110, 70], [130, 60], [99.9, 60], [np.nan, 60]]
    assert heatmap.at(points).tolist() == [1, 6, 5, 0, 0, 0]
    assert heatmap.centres()[[0, 1, 5]].tolist() == [[105, 60], [115, 60], [125, 80]]


def test_resampling_takes_the_mean_over_each_cell():
    heatmap = Heatmap([[0, 4], [8, 12]], (0, 0, 20, 20))
    assert heatmap.on(Heatmap([[0]], (0, 0, 20, 20))).values.tolist() == [[6]]
    assert heatmap.on(Heatmap([[0, 0]], (5, 0, 20, 10))).values.tolist() == [[2, 2]]
    assert not heatmap.on(Heatmap([[0]], (500, -500, 9, 9))).values.any()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 90))
def test_resampling_keeps_the_integral(rows, cols, margin):
    heatmap = Heatmap(np.random.default_rng(0).random((7, 13)), (30, 20, 130, 77))
    rect = (30 - margin, 20 - margin, 130 + 2 * margin, 77 + 3 * margin)
    moved = heatmap.on(Heatmap(np.zeros((rows, cols)), rect))
    integral = heatmap.values.mean() * 130 * 77
    assert moved.values.mean() * rect[2] * rect[3] == pytest.approx(integral, rel=1e-4)


def test_smoothing_is_in_level_0_pixels_on_cells_that_are_not_square():
    values = np.random.default_rng(0).random((30, 40))
    smoothed = Heatmap(values, (0, 0, 400, 600)).smoothed(40)
    assert np.allclose(smoothed.values, gaussian_filter(values, (2, 4), mode="constant"), atol=1e-4)


def test_normalising_gives_a_peak_of_one_and_leaves_an_empty_map():
    assert Heatmap([[1, 4]], (0, 0, 2, 1)).normalised().values.tolist() == [[0.25, 1]]
    assert Heatmap([[0, 0]], (0, 0, 2, 1)).normalised().values.tolist() == [[0, 0]]


@pytest.mark.parametrize("rect", [None, (0, 0, 1000, 700)])
def test_a_hot_patch_in_the_last_full_cell_does_not_drift_to_the_corner(rect):
    coords = [(x, y) for y in (0, 256) for x in (0, 256, 512)]
    heatmap = Heatmap.from_patches(coords, 256, [0, 0, 0, 0, 0, 1], rect)
    centre = np.average(heatmap.centres(), axis=0, weights=heatmap.values.ravel())
    assert centre == pytest.approx((640, 384), abs=1)
    assert heatmap.at([[640, 384], [900, 600], [384, 384]]) == pytest.approx([1, 0, 0])


def test_patches_at_half_stride_are_averaged():
    heatmap = Heatmap.from_patches([[0, 0], [128, 0], [256, 0]], 256, [1, 3, 7])
    assert heatmap.at([[x, 100] for x in (64, 192, 320, 448)]).tolist() == [1, 2, 5, 7]


def test_pieces_on_offset_grids_match_a_canvas_painted_pixel_by_pixel():
    piece = np.array([(x, y) for x in range(0, 192, 64) for y in range(0, 192, 64)])
    coords = np.concatenate([piece + (5, 9), piece + (333, 150)])
    values = np.random.default_rng(0).random(len(coords))
    canvas = np.zeros((384, 640))
    for (x, y), value in zip(coords, values, strict=True):
        canvas[y : y + 64, x : x + 64] = value
    heatmap = Heatmap.from_patches(coords, 64, values, (0, 0, 640, 384))
    assert np.allclose(heatmap.values, canvas.reshape(24, 16, 40, 16).mean((1, 3)), atol=1e-6)


def test_a_huge_slide_needs_no_slide_sized_array():
    rng = np.random.default_rng(0)
    cells = rng.choice(446 * 357, 150_000, replace=False)
    coords = np.stack([cells % 446, cells // 446], axis=1) * 224
    values = rng.random(len(coords))
    tracemalloc.start()
    heatmap = Heatmap.from_patches(coords, 224, values, (0, 0, 100_000, 80_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert np.allclose(heatmap.at(coords + 112), values, atol=1e-5)


def test_a_wrong_number_of_values_is_refused():
    with pytest.raises(InputError, match=r"2 patches.*\(3,\)"):
        Heatmap.from_patches([[0, 0], [9, 9]], 9, [1, 2, 3])

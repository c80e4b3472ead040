import cv2
import numpy as np
import pytest
from PIL import Image

from pathattn_lib.errors import InputError
from pathattn_lib.slides.heatmap import Heatmap
from pathattn_lib.slides.masks import load_mask
from pathattn_lib.slides.patches import hilbert_order, patch_grid
from pathattn_lib.slides.slide import open_slide
from pathattn_lib.slides.tissue import find_tissue

PALE = (238, 220, 234)
PENS = {
    "blue": (30, 50, 190),
    "violet blue": (50, 35, 200),
    "faint blue": (130, 150, 225),
    "green": (30, 150, 90),
    "red": (220, 30, 45),
    "black": (30, 22, 35),
}


def glass(colour=(243, 242, 244)):
    return np.full((600, 800, 3), colour, np.uint8)


@pytest.mark.parametrize("pen", PENS)
def test_pale_tissue_is_kept_and_a_pen_stroke_dropped(make_slide, pen):
    image = glass()
    image[200:400, 250:550] = PALE
    cv2.ellipse(image, (400, 300), (330, 240), 0, 0, 360, PENS[pen], 40, cv2.LINE_AA)
    tissue = find_tissue(make_slide(image, mpp=4))
    truth = Heatmap((image == PALE).all(axis=2), (0, 0, 800, 600)).on(tissue)
    assert np.abs(tissue.values - truth.values).sum() < 0.03 * truth.values.sum()


@pytest.mark.parametrize("colour", [(255, 255, 255), (232, 224, 233), (236, 230, 208), (0, 0, 0)])
def test_bare_glass_has_no_tissue_whatever_its_tint(make_slide, colour):
    slide = make_slide(glass(colour), mpp=4)
    assert not find_tissue(slide).values.any()
    assert patch_grid(slide, 256)[0].shape == (0, 2)


def test_a_slide_that_is_all_tissue(make_slide, texture):
    image = texture(800, 600)
    image[:, :400] = PALE
    assert find_tissue(make_slide(image, mpp=2)).values.all()


def test_lumina_and_fat_at_the_edge_are_kept_but_not_the_glass_beyond(make_slide, texture):
    image = glass()
    image[100:500, 100:400] = texture(300, 400)
    cv2.circle(image, (250, 300), 100, (245, 245, 245), -1)
    for x in range(420, 600, 40):  # fat cells of 80 µm, with walls of 2 µm
        for y in range(120, 500, 40):
            cv2.circle(image, (x, y), 20, (225, 170, 205), 1)
    tissue = find_tissue(make_slide(image, mpp=2))
    assert tissue.at([[250, 300], [460, 200], [540, 400], [700, 300]]).tolist() == [1, 1, 1, 0]


def test_tissue_of_a_real_biopsy_agrees_with_its_mask(real_data):
    slide = open_slide(real_data / "slides/panda_biopsy.tiff")
    mask = load_mask(real_data / "annotations/panda_biopsy_mask.tiff", slide)
    tissue = find_tissue(slide)
    marked = Heatmap(mask.labels > 0, mask.rect).on(tissue).values > 0.5
    assert marked[tissue.values > 0].mean() > 0.97
    assert tissue.values[marked].mean() > 0.85  # the mask has a rim of glass
    assert tissue.values[mask.tumour().on(tissue).values > 0.5].mean() > 0.98


def test_real_tiles_keep_every_patch_of_a_mosaic(real_data, make_slide):
    paths = sorted((real_data / "tiles").glob("*/*"))[::2]
    tiles = np.array([Image.open(path).convert("RGB").resize((32, 32)) for path in paths])
    mosaic = tiles.reshape(10, 10, 32, 32, 3).swapaxes(1, 2).reshape(320, 320, 3)
    coords, patch_px = patch_grid(make_slide(mosaic, mpp=172.5 / 32), 172.5)
    assert (len(coords), patch_px) == (100, 32)


def test_the_same_tissue_at_two_scales_gives_equal_patches_and_maps(make_slide, texture):
    fine = np.full((2048, 4096, 3), 245, np.uint8)
    fine[600:1500, 1100:3000] = texture(1900, 900)
    coarse = cv2.resize(fine, (2048, 1024), interpolation=cv2.INTER_AREA)
    at_40x, at_20x = make_slide(fine, 0.25), make_slide(coarse, 0.5)
    (coords_40x, px_40x), (coords_20x, px_20x) = patch_grid(at_40x, 128), patch_grid(at_20x, 128)
    assert (px_40x, px_20x, len(coords_40x)) == (512, 256, 8)
    assert np.array_equal(coords_40x, 2 * coords_20x)
    for out_px in (32, 128):
        patches = at_40x.read_patches(coords_40x, 512, out_px).astype(int)
        difference = patches - at_20x.read_patches(coords_20x, 256, out_px)
        assert np.abs(difference @ [0.3, 0.59, 0.11]).mean() < 2  # JPEG halves the colours
    assert np.array_equal(
        Heatmap.from_patches(coords_40x, 512, np.arange(8)).smoothed(512).values,
        Heatmap.from_patches(coords_20x, 256, np.arange(8)).smoothed(256).values,
    )


def test_the_grid_starts_at_the_origin_and_reaches_the_edge(make_slide, texture):
    coords, patch_px = patch_grid(make_slide(texture(700, 270), mpp=1), 256, order="raster")
    assert (coords.tolist(), patch_px) == ([[0, 0], [256, 0], [512, 0]], 256)


def test_a_slide_smaller_than_a_patch_gives_one(make_slide, texture):
    assert patch_grid(make_slide(texture(50, 50)), 256)[0].tolist() == [[0, 0]]


def test_a_patch_size_in_the_wrong_unit_is_refused(blank_slide):
    with pytest.raises(InputError, match="micrometres"):
        patch_grid(blank_slide(100_000, 80_000), 0.5)


def test_hilbert_order_steps_to_neighbours_and_fills_squares():
    cells = np.random.default_rng(0).permutation(np.argwhere(np.ones((16, 16))))
    walk = cells[hilbert_order(cells * 300 + (17, 4000))]
    assert (np.abs(np.diff(walk, axis=0)).sum(axis=1) == 1).all()
    assert (np.ptp(walk.reshape(16, 16, 2), axis=1) == 3).all()

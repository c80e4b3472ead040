import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from pathattn_lib.errors import InputError
from pathattn_lib.slides import slide as slide_module
from pathattn_lib.slides.levels import JpegLevel, OpenSlideLevel
from pathattn_lib.slides.pyramid import write_pyramid
from pathattn_lib.slides.slide import open_slide


def difference(a, b):
    return np.abs(np.asarray(a, dtype=int) - b)


def test_openslide_reads_a_written_pyramid_with_its_scale(make_slide, texture):
    image = texture(2400, 1104)
    theirs = openslide.OpenSlide(make_slide(image, 0.37).path)
    assert theirs.level_dimensions == ((2400, 1104), (600, 276), (150, 69))
    assert float(theirs.properties["openslide.mpp-x"]) == pytest.approx(0.37)
    for level, size in enumerate(theirs.level_dimensions):
        expected = Image.fromarray(image).resize(size, Image.Resampling.BOX).convert("L")
        found = theirs.read_region((0, 0), level, size).convert("L")  # JPEG halves the colours
        assert difference(found, np.array(expected)).mean() < 2


def test_a_pyramid_is_drawn_once_in_strips(tmp_path, texture):
    image, asked = texture(700, 600), []

    class OnDemand:
        shape = image.shape

        def __getitem__(self, rows):
            asked.append((rows.start, rows.stop))
            return image[rows]

    write_pyramid(tmp_path / "strips.tiff", OnDemand(), 1)
    write_pyramid(tmp_path / "whole.tiff", image, 1)
    assert asked == [(0, 256), (256, 512), (512, 600)]
    assert (tmp_path / "strips.tiff").read_bytes() == (tmp_path / "whole.tiff").read_bytes()


def assert_openslides_pixels(slide):
    theirs = openslide.OpenSlide(slide.path)
    corners = np.random.default_rng(0).integers(0, np.array(slide.size) - 900, (12, 2))
    for index, level in enumerate(slide._levels):
        assert isinstance(level, JpegLevel)
        ours = slide.read_patches(corners, round(48 * level.downsample), 48)
        expected = [theirs.read_region(xy, index, (48, 48)).convert("RGB") for xy in corners]
        assert difference(expected, ours).max() <= (2 if index else 0)


def test_direct_decoding_gives_openslides_pixels_for_ycbcr(make_slide):
    noise = np.random.default_rng(0).integers(0, 256, (1600, 2080, 3), np.uint8)
    assert_openslides_pixels(make_slide(noise))


@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "panda_biopsy.tiff"])
def test_direct_decoding_gives_openslides_pixels_for_rgb(real_data, name):
    assert_openslides_pixels(open_slide(real_data / "slides" / name))


def test_other_compressions_are_left_to_openslide(tmp_path, texture):
    image = texture(300, 200)
    tifffile.imwrite(tmp_path / "zip.tiff", image, tile=(64, 64), compression="zlib")
    slide = open_slide(tmp_path / "zip.tiff", mpp=1)
    assert isinstance(slide._levels[0], OpenSlideLevel)
    region = slide.read_region((-10, 0, 310, 200))
    assert (region[:, :10] == 255).all()
    assert np.array_equal(region[:, 10:], image)


def test_off_the_slide_is_white(make_slide, texture):
    slide = make_slide(texture(300, 200))
    before, after, far = slide.read_patches([[-50, -50], [250, 150], [9000, 0]], 100, 100)
    assert (before[:50] == 255).all() and (before[50:, 50:, 1] < 200).all()
    assert (after[:, 50:] == 255).all() and (after[:50, :50, 1] < 200).all()
    assert (far == 255).all()


def test_a_large_region_is_read_in_blocks_without_seams(make_slide, texture, monkeypatch):
    slide = make_slide(texture(900, 600))
    whole = slide.read_region((0, 0, 900, 600), (300, 200))
    monkeypatch.setattr(slide_module, "BLOCK_PX", 100 * 100)
    assert np.array_equal(slide.read_region((0, 0, 900, 600), (300, 200)), whole)


def test_threads_read_the_same_pixels(make_slide, texture):
    slide = make_slide(texture(1200, 900))
    rects = [(x, x // 2, 300, 300) for x in range(0, 900, 30)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(slide.read_region, rects))
    assert np.array_equal(together, [slide.read_region(rect) for rect in rects])


def test_a_plain_image_needs_its_scale_and_transparency_is_glass(tmp_path, texture):
    image = np.dstack([texture(1100, 600), np.full((600, 1100), 255, np.uint8)])
    image[:100] = 0
    Image.fromarray(image).save(tmp_path / "photo.png")
    with pytest.raises(InputError, match=r"photo\.png.*mpp="):
        open_slide(tmp_path / "photo.png")
    slide = open_slide(tmp_path / "photo.png", mpp=0.5)
    assert np.array_equal(slide.read_region((10, 100, 50, 40)), image[100:140, 10:60, :3])
    assert slide.thumbnail(110).shape == (60, 110, 3)
    assert (slide.thumbnail(110)[:10] == 255).all()


@pytest.mark.parametrize(
    ("tag", "cause"),
    [
        ({}, "does not state"),
        ({"resolution": (72, 72), "resolutionunit": "INCH"}, "352.8"),
        ({"resolution": (1e4 / 0.027,) * 2, "resolutionunit": "CENTIMETER"}, "0.027"),
        ({"resolution": (2e4, 4e4), "resolutionunit": "CENTIMETER"}, "not square"),
    ],
)
def test_a_missing_or_absurd_resolution_names_the_override(tmp_path, texture, tag, cause):
    tifffile.imwrite(tmp_path / "s.tiff", texture(64, 64), tile=(64, 64), **tag)
    with pytest.raises(InputError, match=f"{cause}.*mpp="):
        open_slide(tmp_path / "s.tiff")
    assert open_slide(tmp_path / "s.tiff", mpp=0.25).mpp == 0.25


@pytest.mark.parametrize("mpp", [0, -1, float("nan"), float("inf")])
def test_an_impossible_override_is_refused(make_slide, texture, mpp):
    with pytest.raises(InputError, match="positive"):
        open_slide(make_slide(texture(64, 64)).path, mpp=mpp)


def test_sizes_past_the_limits_are_refused(make_slide, texture, tmp_path):
    with pytest.raises(InputError, match="smaller out_size"):
        make_slide(texture(64, 64)).read_region((0, 0, 100_000, 80_000))
    Image.new("1", (14_000, 14_000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match="pyramidal TIFF"):
        open_slide(tmp_path / "huge.png", mpp=1)


def test_a_header_that_claims_huge_tiles_is_refused_before_any_is_read(make_slide, texture):
    path = make_slide(texture(64, 64)).path
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages[0].tags["TileWidth"].overwrite(2**23, dtype=4)
    with pytest.raises(InputError, match="claims tiles"):
        open_slide(path)


def test_the_fingerprint_follows_content_and_scale_but_not_the_path(make_slide, texture, tmp_path):
    slide = make_slide(texture(600, 600))
    copy = shutil.copy(slide.path, tmp_path / "elsewhere.tiff")
    assert open_slide(copy).fingerprint == slide.fingerprint
    assert open_slide(copy, mpp=0.25).fingerprint != slide.fingerprint
    assert make_slide(texture(600, 600, seed=1)).fingerprint != slide.fingerprint


@pytest.mark.parametrize(
    ("name", "size", "mpp"),
    [
        ("panda_biopsy.tiff", (2048, 7680), 0.486),
        ("cmu-1-small-region.svs", (2220, 2967), 0.499),
        ("sm_image.dcm", (50, 50), 0.499),
    ],
)
def test_real_slides_with_a_scale(real_data, name, size, mpp):
    slide = open_slide(real_data / "slides" / name)
    assert (slide.size, round(slide.mpp, 3), slide.offset) == (size, mpp, (0, 0))
    theirs = openslide.OpenSlide(slide.path).get_thumbnail((50, 50))
    assert difference(theirs, slide.read_region((0, 0, *size), theirs.size)).mean() < 4


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [
        ("tcga-cr-7395-01a-01-ts1.svs", (4443, 3567), "does not state"),
        ("ZT80_38_A_1_13.jpg", (3100, 3100), "does not state"),
        ("boxes.tiff", (300, 250), "352.8"),
    ],
)
def test_real_slides_without_a_scale(real_data, name, size, cause):
    with pytest.raises(InputError, match=f"{cause}.*mpp="):
        open_slide(real_data / "slides" / name)
    slide = open_slide(real_data / "slides" / name, mpp=0.5)
    assert slide.size == size
    assert slide.read_region((size[0] // 2, size[1] // 2, 99, 99)).std() > 0

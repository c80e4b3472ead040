"""Mosaics of graded tiles. Each test tile has its own flat colour, so pixels tell its source."""

import shutil

import numpy as np
import pytest
from PIL import Image

import pathattn_lib as pa
from pathattn_lib.cohorts.practice.mosaic import find_tiles, share_tiles

FOLDERS = {2: "Benign", 3: "Gleason3", 4: "GLEASON_4", 5: "gleason 5"}
COUNTS = {"base": 1, "train": 2, "val": 1, "test": 1, "showcase": 0}


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graded tiles")
    for code, name in FOLDERS.items():
        (folder / name).mkdir()
        for number in range(8):
            colour = (120 + 20 * code, 20 + 12 * number, 180)
            Image.new("RGB", (750, 750), colour).save(folder / name / f"im{number}.PNG")
    return folder


def test_patches_are_whole_tiles_of_the_masks_class_from_one_split_each(tiles, tmp_path):
    cohort = pa.practice_cohort(tiles, size="smoke", folder=tmp_path / "cohort", counts=COUNTS)
    assert cohort.findings == ("gleason",)
    used = {}
    for case in cohort:
        slide, labels = case.slide(), case.mask().labels
        coords, patch_px = pa.patch_grid(slide, cohort.settings.patch_um)
        codes = labels[coords[:, 1] // patch_px, coords[:, 0] // patch_px]
        assert (codes > 0).sum() == (labels > 0).sum() == len(coords)
        patches = slide.read_patches(coords, patch_px, 64)[:, 2:-2, 2:-2]
        assert patches.std((1, 2)).max() < 3
        sources = ((patches.mean((1, 2))[:, :2] - (120, 20)) / (20, 12)).round().astype(int)
        assert sources[:, 0].tolist() == codes.tolist()
        assert pa.extract_findings(case.report).gleason[0] == np.bincount(codes[codes > 2]).argmax()
        used.setdefault(case.split, set()).update(map(tuple, sources))
    assert sum(map(len, used.values())) == len(set.union(*used.values()))
    for split, sources in used.items():
        assert f"{len(sources)} {split}" in cohort.note


def test_a_seed_deals_its_own_partition_and_a_copy_counts_once(tiles, tmp_path):
    copy = shutil.copytree(tiles, tmp_path / "tiles")
    shutil.copy(copy / "Benign" / "im0.PNG", copy / "Benign" / "im0 - Copy.PNG")
    one, other = (share_tiles(find_tiles(copy), seed) for seed in (0, 1))
    assert one != other
    assert sum(len(share[2]) for share in one.values()) == 8


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda paths: [path.unlink() for path in paths], "no images for benign"),
        (lambda paths: [path.unlink() for path in paths[3:]], "3 distinct benign tiles"),
        (lambda paths: [path.write_bytes(path.name.encode()) for path in paths], "not a readable"),
        (lambda paths: [Image.open(p).resize((256, 256)).save(p) for p in paths], "256 x 256"),
    ],
)
def test_unusable_tiles_are_refused(tiles, tmp_path, damage, message):
    copy = shutil.copytree(tiles, tmp_path / "tiles")
    damage(sorted((copy / "Benign").iterdir()))
    with pytest.raises(pa.InputError, match=message):
        pa.practice_cohort(copy, size="smoke", folder=tmp_path / "cohort", counts=COUNTS)


def test_real_tiles_make_a_showcase_at_20x(real_data, tmp_path):
    counts = dict.fromkeys(COUNTS, 0) | {"showcase": 1}
    (case,) = pa.practice_cohort(real_data / "tiles", size="smoke", folder=tmp_path, counts=counts)
    assert case.slide().mpp == pytest.approx(0.49, abs=0.01)
    assert pa.map_scores(case.saliency(), mask=case.mask().tumour())["auc"] > 0.8

"""A cut or damaged file gives an InputError that names it, or else still reads correctly."""

import json

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pathattn_lib.errors import InputError
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.bag_files import load_bag, save_bag
from pathattn_lib.slides.masks import GLEASON_NAMES, Mask, load_mask, save_mask
from pathattn_lib.slides.pyramid import write_pyramid
from pathattn_lib.slides.slide import open_slide

SLIDES = ["slide.tiff", "slide.png", "slide.jpg"]
MASKS = ["saved.png", "labels.png", "labels.tif", "mask.geojson", "mask.xml"]
BAGS = ["ours.h5", "tensor.pt"]
# In the other formats, a changed pixel or digit is just another valid file.
WITH_CHECKSUMS = ["saved.png", "labels.png", "ours.h5"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeded = settings(derandomize=True, max_examples=30, deadline=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory, texture, blank_slide):
    folder = tmp_path_factory.mktemp("damage")
    image, labels = texture(600, 300), np.random.default_rng(0).integers(0, 6, (32, 64), np.uint8)
    write_pyramid(folder / "slide.tiff", image, 1)
    Image.fromarray(image[:64, :64]).save(folder / "slide.png")
    Image.fromarray(image).save(folder / "slide.jpg")
    save_mask(Mask(labels, (0, 0, 128, 64), GLEASON_NAMES), folder / "saved.png")
    Image.fromarray(labels).save(folder / "labels.png")
    tifffile.imwrite(folder / "labels.tif", labels, tile=(16, 16), compression="zlib")
    ring = [[10, 10], [90, 12], [50, 60], [10, 10]]
    shape = {"type": "Polygon", "coordinates": [ring]}
    feature = {"type": "Feature", "geometry": shape, "properties": {"name": "Tumor"}}
    (folder / "mask.geojson").write_text(json.dumps([feature]), encoding="utf-8")
    points = "".join(f'<Coordinate Order="{i}" X="{x}" Y="{y}"/>' for i, (x, y) in enumerate(ring))
    xml = f'<Annotation Type="Polygon" PartOfGroup="Tumor">{points}</Annotation>'
    (folder / "mask.xml").write_text(
        f"<ASAP_Annotations>{xml}</ASAP_Annotations>", encoding="utf-8"
    )
    save_bag(Bag(labels, labels[:, :2], 8), folder / "ours.h5")
    torch.save(torch.tensor(labels).float(), folder / "tensor.pt")

    def read(name, change=bytes):
        path = tmp_path_factory.mktemp("changed") / name
        path.write_bytes(change((folder / name).read_bytes()))
        try:
            if name in SLIDES:
                return open_slide(path, mpp=1).read_region((0, 0, 600, 300))
            if name in MASKS:
                return load_mask(path, blank_slide(128, 64)).labels
            return load_bag(path).features
        except InputError as error:
            assert path.stem in str(error)
            return None

    return read


@pytest.mark.parametrize("name", SLIDES + MASKS + BAGS)
@seeded
@given(share=st.integers(0, 999))
def test_a_truncated_file_is_refused_or_read_whole(read, name, share):
    whole, cut = read(name), read(name, lambda data: data[: len(data) * share // 1000])
    assert whole is not None
    assert cut is None or np.array_equal(cut, whole)


@pytest.mark.parametrize("name", SLIDES + MASKS + BAGS)
@seeded
@given(seed=st.integers(0, 2**16), reach=st.sampled_from([300, 3000, 10**6]))
def test_damaged_bytes_give_no_traceback(read, name, seed, reach):
    def damage(data):
        rng, damaged = np.random.default_rng(seed), bytearray(data)
        damaged[rng.integers(min(reach, len(data)))] ^= rng.integers(1, 256)
        return damaged

    found = read(name, damage)
    if found is not None and name in WITH_CHECKSUMS:
        assert np.array_equal(found, read(name))

from argparse import Namespace

import h5py
import numpy as np
import pytest
import torch

from pathattn_lib.errors import InputError
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.bag_files import load_bag, save_bag

FEATURES = np.arange(12, dtype=np.float32).reshape(4, 3)
COORDS = np.array([[1024, 0], [0, 1024], [0, 0], [1024, 1024]])
CLAM = {"patch_size": 256, "patch_level": 1, "downsample": [4.0001, 4], "level_dim": [500, 600]}


def write(path, features=None, coords=None, **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".pt":
        torch.save(torch.as_tensor(features), path)
        return path
    with h5py.File(path, "w") as file:
        if features is not None:
            file["features"] = features
        if coords is not None:
            file.create_dataset("coords", data=coords).attrs.update(attributes)
    return path


def test_reordering_keeps_features_with_their_positions():
    bag = Bag(FEATURES, COORDS, 1024)
    assert bag.ordered("raster").features[:, 0].tolist() == [6, 0, 3, 9]
    assert bag.ordered("hilbert").features[:, 0].tolist() == [6, 3, 9, 0]
    assert bag.ordered("hilbert").centres()[1].tolist() == [512, 1536]


def test_taking_patches_cannot_make_wrong_coordinates_fit():
    with pytest.raises(InputError):
        Bag(FEATURES, COORDS[:3], 1024).take([0, 1, 2]).require_coords()


def test_we_write_tridents_layout_and_read_it_back(tmp_path):
    bag = Bag(FEATURES, COORDS, 1024, (2000, 2400), "a", "uni", mpp=0.25, out_px=512)
    save_bag(bag, tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["features"].attrs["encoder"] == "uni"
        assert dict(file["coords"].attrs) == {
            "patch_size": 512,
            "patch_size_level0": 1024,
            "level0_magnification": 40,
            "target_magnification": 20,
            "overlap": 0,
            "level0_width": 2000,
            "level0_height": 2400,
            "name": "a",
            "mpp": 0.25,
        }
    for field, value in vars(load_bag(tmp_path / "a.h5")).items():
        assert np.array_equal(value, getattr(bag, field))
    with pytest.raises(InputError, match="overwrite=True"):
        save_bag(bag, tmp_path / "a.h5")


def test_a_newer_format_is_refused(tmp_path):
    with h5py.File(write(tmp_path / "a.h5", FEATURES), "a") as file:
        file.attrs["pathattn_version"] = 2
    with pytest.raises(InputError, match="version 2"):
        load_bag(tmp_path / "a.h5")


def test_a_trident_file_gives_the_level_0_side(tmp_path):
    path = write(tmp_path / "a.h5", FEATURES, COORDS, patch_size=512, patch_size_level0=1024)
    assert load_bag(path).patch_px == load_bag(path, patch_px=1024).patch_px == 1024
    with pytest.raises(InputError, match="1024.*512"):
        load_bag(path, patch_px=512)


@pytest.mark.parametrize("patches", ["feats/patches", "patches"])
@pytest.mark.parametrize("opened", ["h5_files/a [1].b.h5", "pt_files/a [1].b.pt"])
def test_clam_files_find_their_siblings(tmp_path, patches, opened):
    write(tmp_path / "feats/h5_files/a [1].b.h5", FEATURES, COORDS)
    write(tmp_path / "feats/pt_files/a [1].b.pt", FEATURES)
    write(tmp_path / patches / "a [1].b.h5", coords=COORDS[::-1], **CLAM)
    bag = load_bag(tmp_path / "feats" / opened)
    assert (bag.name, bag.patch_px, bag.slide_size) == ("a [1].b", 1024, (2000, 2400))
    assert np.array_equal(bag.coords, COORDS) and np.array_equal(bag.features, FEATURES)


@pytest.mark.parametrize("with_h5_files", [True, False])
def test_histgens_folder_per_encoder(tmp_path, with_h5_files):
    if with_h5_files:
        write(tmp_path / "h5_files/dinov2/a.h5", FEATURES, COORDS)
    write(tmp_path / "patches/a.h5", coords=COORDS[::-1] if with_h5_files else COORDS, **CLAM)
    bag = load_bag(write(tmp_path / "pt_files/dinov2/a.pt", FEATURES))
    assert np.array_equal(bag.require_coords(), COORDS) and bag.patch_px == 1024


def test_a_patch_file_from_another_run_is_not_believed(tmp_path):
    path = write(tmp_path / "h5_files/a.h5", FEATURES, COORDS)
    write(tmp_path / "patches/a.h5", coords=COORDS * 2, **CLAM)
    with pytest.raises(InputError, match="patch_px="):
        load_bag(path)
    assert load_bag(path, patch_px=256).patch_px == 256


@pytest.mark.parametrize("count", [0, 3])
def test_a_tensor_without_fitting_coordinates_loads_but_has_no_positions(tmp_path, count):
    if count:
        write(tmp_path / "patches/a.h5", coords=COORDS[:count], **CLAM)
    bag = load_bag(write(tmp_path / "pt_files/a.pt", FEATURES))
    assert np.array_equal(bag.features, FEATURES)
    with pytest.raises(InputError, match=f"4 feature vectors and {count} coordinates"):
        bag.centres()


def test_a_dict_of_half_precision_tensors_in_a_batch_of_one(tmp_path):
    features = torch.tensor(FEATURES, dtype=torch.bfloat16)[None]
    torch.save({"features": features, "coords": torch.tensor(COORDS)}, tmp_path / "a.pt")
    bag = load_bag(tmp_path / "a.pt", patch_px=1024)
    assert np.array_equal(bag.features, FEATURES) and np.array_equal(bag.require_coords(), COORDS)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        (Namespace(features=1), "plain tensors"),
        ({"weight": torch.ones(2, 2)}, "not a bag"),
        (torch.ones(768), "one row per patch"),
        (torch.ones(0, 768), "one row per patch"),
        (torch.full((2, 2), torch.nan), "NaN"),
    ],
)
def test_other_pt_files_are_refused(tmp_path, stored, cause):
    torch.save(stored, tmp_path / "a.pt")
    with pytest.raises(InputError, match=rf"a\.pt.*{cause}"):
        load_bag(tmp_path / "a.pt")


def test_a_bag_past_the_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (10**8, 1024), "f4", chunks=True)
    with pytest.raises(InputError, match="at most 2,147,483,648"):
        load_bag(tmp_path / "a.h5")


def test_real_clam_features(real_data):
    path = real_data / "bags/C3L-03262-22.h5"
    with pytest.raises(InputError, match="patch_px="):
        load_bag(path)
    bag, tensor = load_bag(path, patch_px=256), load_bag(path.with_suffix(".pt"))
    assert bag.features.shape == (195, 1024) and bag.coords[0].tolist() == [5937, 6550]
    assert np.array_equal(tensor.features, bag.features)
    assert np.array_equal(tensor.coords, bag.coords)
    with pytest.raises(InputError, match="patch_px="):
        tensor.require_coords()


@pytest.mark.parametrize(
    ("barcode", "count", "patch_px", "size"),
    [("TCGA-55", 1702, 256, (14280, 15171)), ("TCGA-2V", 1481, 512, (39839, 45988))],
)
def test_real_clam_patch_files(real_data, tmp_path, barcode, count, patch_px, size):
    (patches,) = (real_data / "bags").glob(f"{barcode}*.h5")
    with pytest.raises(InputError, match="no features"):
        load_bag(patches)
    (tmp_path / patches.name).write_bytes(patches.read_bytes())
    bag = load_bag(write(tmp_path / f"{patches.stem}.pt", np.ones((count, 2))))
    assert (len(bag.require_coords()), bag.patch_px, bag.slide_size) == (count, patch_px, size)

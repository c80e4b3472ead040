"""Bags on disk: TRIDENT's and CLAM's HDF5 files, and `.pt` tensors. We write TRIDENT's layout."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pathattn_lib.errors import InputError
from pathattn_lib.slides.bag import Bag
from pathattn_lib.storage import atomic, check_version

VERSION = 1
VERSION_KEY = "pathattn_version"
MAX_VALUES = 2**31  # patches x width: 8 GiB as float32
UM_PER_PX_AT_1X = 10


def load_bag(path: str | Path, patch_px: int | None = None) -> Bag:
    """Read features in their stored order. `patch_px` is the level-0 side, if no file states it.

    CLAM keeps features, coordinates and the patch size in three sibling folders; all are found.

    >>> bag = load_bag("clam/pt_files/case_01.pt")
    """
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"There is no feature file at {path}. Check the path.")
    is_tensor = path.suffix.lower() in (".pt", ".pth")
    with _reading(path):
        fields = _read_tensor(path) if is_tensor else _read_h5(path)
        if "coords" not in fields:
            fields |= _sibling_coords(path)
        if "coords" in fields and "patch_px" not in fields:
            fields |= _sibling_geometry(path, fields["coords"])
        bag = Bag(**fields, name=path.stem)
    if not np.isfinite([bag.features.min(), bag.features.max()]).all():
        raise InputError(f"{path} has features that are NaN or infinite. Extract them again.")
    if patch_px is not None and bag.patch_px not in (None, patch_px):
        raise InputError(
            f"The patches of {path} are stored as {bag.patch_px} level-0 pixels wide, not "
            f"{patch_px}. Leave patch_px= out."
        )
    if patch_px is not None:
        return replace(bag, patch_px=patch_px)
    if bag.coords is not None and bag.patch_px is None and not is_tensor:
        raise InputError(
            f"{path} does not state its patch size, and no patches/{path.stem}.h5 with the same "
            "coordinates is near it. Put CLAM's patches folder beside this file's folder, or pass "
            "patch_px=, the side of a patch in level-0 pixels."
        )
    return bag


def save_bag(bag: Bag, path: str | Path, *, overwrite: bool = False, **notes: str) -> None:
    """Write TRIDENT's layout. `notes` become attributes of the file."""
    path = Path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose another name, or pass overwrite=True.")
    content = io.BytesIO()  # HDF5 crashes the process when it meets a full disk itself
    with h5py.File(content, "w") as file:
        file.attrs.update({VERSION_KEY: VERSION, **notes})
        features = file.create_dataset("features", data=bag.features, fletcher32=True)
        features.attrs.update(encoder=bag.encoder, name=bag.name)
        if bag.coords is not None:
            coords = file.create_dataset("coords", data=bag.require_coords(), fletcher32=True)
            coords.attrs.update(_trident_attributes(bag))
    with atomic(path) as scratch:
        scratch.write_bytes(content.getbuffer())


def _trident_attributes(bag: Bag) -> dict[str, Any]:
    out_px = bag.out_px or bag.patch_px
    stated: dict[str, Any] = {"name": bag.name, "overlap": 0, "patch_size": out_px}
    stated["patch_size_level0"] = bag.patch_px
    if bag.slide_size:
        stated["level0_width"], stated["level0_height"] = bag.slide_size
    if bag.mpp and out_px and bag.patch_px:
        stated["mpp"] = bag.mpp
        stated["level0_magnification"] = UM_PER_PX_AT_1X / bag.mpp
        stated["target_magnification"] = UM_PER_PX_AT_1X / bag.mpp * out_px / bag.patch_px
    return stated


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # neither h5py nor torch has one error for a damaged file
        raise InputError(
            f"Cannot read {path} as features ({type(error).__name__}). It is damaged or "
            "incomplete, or neither an HDF5 file nor a .pt file of plain tensors. Copy it again."
        ) from error


def _read_h5(path: Path) -> dict[str, Any]:
    with h5py.File(path) as file:
        check_version(path, np.asarray(file.attrs.get(VERSION_KEY, VERSION)).item(), VERSION)
        if "features" not in file:
            raise InputError(
                f"{path} holds {list(file)} but no features. If it is a patch file, load the "
                "feature file that was extracted from it, or encode the slide."
            )
        encoder = file["features"].attrs.get("encoder", "")
        return {
            "features": _matrix(path, file["features"]),
            "encoder": encoder.decode() if isinstance(encoder, bytes) else str(encoder),
            **_geometry(path, file),
        }


def _read_tensor(path: Path) -> dict[str, Any]:
    import torch

    stored = torch.load(path, map_location="cpu", weights_only=True)
    parts = stored if isinstance(stored, dict) else {"features": stored}
    if not isinstance(parts.get("features"), torch.Tensor):
        raise InputError(
            f"{path} is not a bag. Save a tensor [patches, width], or a dict with the tensors "
            "'features' and 'coords'."
        )
    return {
        key: _matrix(path, torch.as_tensor(parts[key]))
        for key in ("features", "coords")
        if parts.get(key) is not None
    }


def _matrix(path: Path, stored: Any) -> np.ndarray:
    """An HDF5 dataset or a tensor as [rows, columns]; its size is checked before it is read."""
    shape = tuple(stored.shape)
    if len(shape) == 3 and shape[0] == 1:  # saved as a batch of one
        shape = shape[1:]
    if len(shape) != 2 or not 0 < shape[0] * shape[1] <= MAX_VALUES:
        raise InputError(
            f"{path} holds an array of shape {list(shape)}. A bag has one row per patch, at least "
            f"one patch, and at most {MAX_VALUES:,} values. Extract patch features again."
        )
    values = stored[()] if isinstance(stored, h5py.Dataset) else stored.detach().float().numpy()
    return values.reshape(shape)


def _geometry(path: Path, file: h5py.File) -> dict[str, Any]:
    """The fields of a `Bag` that this file's `coords` and its attributes state."""
    if "coords" not in file:
        return {}
    stated = dict(file["coords"].attrs)
    fields: dict[str, Any] = {"coords": _matrix(path, file["coords"])}
    if "patch_size_level0" in stated:  # TRIDENT
        fields["patch_px"] = round(float(stated["patch_size_level0"]))
        if "level0_width" in stated:
            fields["slide_size"] = (int(stated["level0_width"]), int(stated["level0_height"]))
        if "mpp" in stated:
            fields |= {"mpp": float(stated["mpp"]), "out_px": int(stated["patch_size"])}
    elif "patch_size" in stated and ("downsample" in stated or stated.get("patch_level") == 0):
        downsample = np.broadcast_to(stated.get("downsample", 1), 2)  # CLAM, in its level's pixels
        fields["patch_px"] = round(float(stated["patch_size"] * downsample[0]))
        if "level_dim" in stated:
            fields["slide_size"] = tuple(round(side) for side in stated["level_dim"] * downsample)
    return fields


def _sibling_coords(path: Path) -> dict[str, Any]:
    """Nothing can confirm these but their count, so only the tools' own places are tried."""
    here, above = path.parent, path.parent.parent
    folders = [here, above / "h5_files", above / "patches"]
    if above.name == "pt_files":  # HistGen has a folder for each encoder
        folders += [above.parent / "h5_files" / here.name, above.parent / "patches"]
    for folder in folders:
        for name in (f"{path.stem}.h5", f"{path.stem}_patches.h5"):
            if fields := _geometry_at(folder / name):
                return fields
    return {}


def _sibling_geometry(path: Path, coords: np.ndarray) -> dict[str, Any]:
    """The size from a patch file nearby that has these same coordinates, in whatever order."""
    for folder in path.parents[:3]:
        fields = _geometry_at(folder / "patches" / f"{path.stem}.h5")
        theirs = np.unique(fields.pop("coords", []), axis=0)
        if "patch_px" in fields and np.array_equal(theirs, np.unique(coords, axis=0)):
            return fields
    return {}


def _geometry_at(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    with _reading(path), h5py.File(path) as file:
        return _geometry(path, file)

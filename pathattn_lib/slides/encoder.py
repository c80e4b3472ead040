"""From a slide to a bag of features, through a cache in TRIDENT's layout.

A cache's folder names the resolution and the encoder, and each file records the slide's content.
None of these depends on a path, so a cohort can be moved. A hit imports no torch.
"""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
from tqdm.auto import tqdm

from pathattn_lib.errors import InputError
from pathattn_lib.pretrained import cached_copy
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.bag_files import UM_PER_PX_AT_1X, load_bag, save_bag
from pathattn_lib.slides.networks import Network, load_network
from pathattn_lib.slides.patches import patch_grid
from pathattn_lib.slides.slide import Slide
from pathattn_lib.storage import file_digest, fingerprint

DEFAULT_ENCODER = "facebook/dinov2-small"
RECIPE = 1  # raise it when tissue, patches or pooling change, so that old caches miss
MODEL_FILES = (".json", ".safetensors", ".bin", ".pt", ".pth")
READ_AHEAD_PX = 2**24
FIRST_READ = 16  # patches; the encoder waits for these, and for no others


def encode(
    slide: Slide,
    encoder: str | Path = DEFAULT_ENCODER,
    *,
    patch_um: float = 256,
    out_px: int = 224,
    cache: str | Path | None = None,
) -> Bag:
    """Features of every tissue patch, in Hilbert order.

    `encoder` is a Transformers or timm image model, by Hugging Face name or as a folder. It sees
    squares of `patch_um` µm at `out_px` pixels. With a `cache` folder, a slide is encoded once.

    >>> bag = encode(slide, "microsoft/resnet-50", patch_um=128, cache="features")
    """
    if not (patch_um > 0 and out_px > 0):
        raise InputError(f"patch_um and out_px must be positive; got {patch_um} and {out_px}.")
    source, weights = _identify(encoder)
    if cache is None:
        return _encoded(slide, source, weights, patch_um, out_px)

    key = fingerprint(RECIPE, weights or source, float(patch_um), int(out_px))
    slug = re.sub(r"[^\w.-]", "_", Path(source).name)
    resolution = f"{UM_PER_PX_AT_1X * out_px / patch_um:.3g}x_{out_px}px_0px_overlap"
    folder = Path(cache).expanduser() / resolution / f"features_{slug}_{key}"
    path = _cache_file(folder, slide, _hub_revision(source))
    with suppress(InputError):  # absent or damaged
        return replace(load_bag(path), name=slide.name)
    bag = _encoded(slide, source, weights, patch_um, out_px)
    revision = _hub_revision(source)  # the model may only now have arrived
    save_bag(bag, path, overwrite=True, slide=slide.fingerprint, revision=revision)
    return bag


def load_encoder(encoder: str | Path) -> Network:
    """Load an encoder ahead of `encode`, which then reuses it. A wrong name is refused here."""
    return load_network(*_identify(encoder))


def _identify(encoder: str | Path) -> tuple[str, str]:
    """What to load, and the digest of its files if it is a folder."""
    local = Path(encoder).expanduser()
    return (str(local.resolve()), _folder_digest(local)) if local.is_dir() else (str(encoder), "")


def _encoded(slide: Slide, source: str, weights: str, patch_um: float, out_px: int) -> Bag:
    """The next patches are read in a thread while the encoder works on these."""
    coords, patch_px = patch_grid(slide, patch_um)
    if not len(coords):
        raise InputError(
            f"No patch of {patch_um} µm on {slide.path} holds H&E tissue. Look at "
            "slide.thumbnail(), and check that the scale is right."
        )
    network = load_network(source, weights)
    step = max(FIRST_READ, READ_AHEAD_PX // out_px**2)
    runs = np.split(coords, range(FIRST_READ, len(coords), step))
    features = []
    bar = tqdm(total=len(coords), desc=slide.name, unit="patch", leave=False, delay=5)
    with bar, ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(slide.read_patches, runs[0], patch_px, out_px)
        for following in [*runs[1:], coords[:0]]:
            patches = ahead.result()
            ahead = reader.submit(slide.read_patches, following, patch_px, out_px)
            for batch in network.features(patches):
                features.append(batch)
                bar.update(len(batch))
    title = Path(source).name if weights else source
    return Bag(
        np.concatenate(features), coords, patch_px, slide.size, slide.name, title, slide.mpp, out_px
    )


def _cache_file(folder: Path, slide: Slide, revision: str) -> Path:
    """`<slide>.h5`, unless that belongs to a namesake or to another revision of the model."""
    usual = folder / f"{slide.name}.h5"
    try:
        with h5py.File(usual) as file:
            owner, their_revision = file.attrs.get("slide"), file.attrs.get("revision")
    except OSError:  # absent or damaged
        return usual
    # A machine without the model knows no revision, and can still use a cohort copied to it.
    if owner == slide.fingerprint and revision in ("", their_revision):
        return usual
    return folder / f"{slide.name}.{fingerprint(slide.fingerprint, revision)}.h5"


def _hub_revision(name: str) -> str:
    """The commit of this machine's copy of a model, found without the network."""
    return folder.name if (folder := cached_copy(name)) else ""


def _folder_digest(folder: Path) -> str:
    names = sorted(path.name for path in folder.iterdir() if path.suffix in MODEL_FILES)
    return fingerprint([file_digest(folder / name) for name in names])

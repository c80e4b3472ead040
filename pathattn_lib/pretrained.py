"""Loading Hugging Face models by name or from a folder, and choosing where they run."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathattn_lib.errors import InputError

if TYPE_CHECKING:
    import torch

_WEIGHT_BARS = ("Loading weights", "Writing model shards")
_BAR_DELAY_S = 10
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]


def load_pretrained(loader: Any, name: str | Path, **options: Any) -> Any:
    """`loader.from_pretrained(name)`; a model that is already on disk needs no network."""
    is_folder = Path(name).is_dir()
    try:
        with quietly(checked=options.get("output_loading_info", False)):
            if is_folder:
                return loader.from_pretrained(str(name), **options)
            # By its name, even a cached model has the Hub asked for adapters, and for telemetry.
            if cached := cached_copy(str(name)):
                with suppress(OSError, ValueError):  # an unfinished download
                    return loader.from_pretrained(str(cached), **options)
            _fetch_small_files(str(name))
            return loader.from_pretrained(str(name), **options)
    except OSError as error:
        advice = "Give the model's whole folder." if is_folder else _how_to_supply(name)
        raise InputError(f"Cannot load the model '{name}'. {advice} ({error})") from error


def cached_copy(name: str) -> Path | None:
    """This machine's folder of a Hugging Face model, which is named after the model's commit."""
    from huggingface_hub import try_to_load_from_cache

    config = None
    with suppress(ValueError):  # no name that the Hub allows
        config = try_to_load_from_cache(name, "config.json")
    return Path(config).parent if isinstance(config, str) else None


def _fetch_small_files(name: str) -> None:
    """Before the weights, so that weights on disk mean a whole model.

    After an interrupted download, Transformers would make up missing settings and tokenizers.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, snapshot_download

    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"))  # unlike a download, never retries
        snapshot_download(name, allow_patterns=_SMALL_FILES, ignore_patterns="*/*")
    except Exception as error:  # the Hub's HTTP library has errors of its own
        raise OSError(str(error) or type(error).__name__) from error


def _how_to_supply(name: str | Path) -> str:
    """The cache serves every caller, the notebooks included, and changes no fingerprint."""
    from huggingface_hub import constants

    return (
        "It is no folder, and cannot be downloaded. Check the name, the network and the disk. "
        f"Without a network, run `hf download {name} --cache-dir FOLDER` on another machine, and "
        f"copy the contents of FOLDER into {constants.HF_HUB_CACHE} on this one."
    )


@contextmanager
def quietly(checked: bool = False) -> Iterator[None]:
    """Transformers shows a bar for weights only once they take long, and downloads as ever.

    Its load report appears only if weights do not fit, or are missing and not `checked` for.
    """
    from transformers.utils.logging import set_tqdm_hook

    def bar(factory: Any, args: Any, options: dict[str, Any]) -> Any:
        if options.get("desc") in _WEIGHT_BARS:
            options = options | {"delay": _BAR_DELAY_S, "leave": False}
        return users(factory, args, options) if users else factory(*args, **options)

    def matters(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        return "LOAD REPORT" not in text or "MISMATCH" in text or "MISSING" in text and not checked

    logger = logging.getLogger("transformers.modeling_utils")
    users = set_tqdm_hook(bar)
    logger.addFilter(matters)
    try:
        yield
    finally:
        logger.removeFilter(matters)
        set_tqdm_hook(users)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Weights made inside depend on `seed` alone, so every process and restart makes the same."""
    import torch

    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(int(seed))
        yield


def this_process() -> Any:
    """accelerate's `PartialState`: this process's device, and its place among those launched."""
    import torch
    from accelerate import PartialState

    return PartialState(cpu=not torch.cuda.is_available())


def best_device() -> torch.device:
    """This process's CUDA GPU where there is one, or else the CPU."""
    return this_process().device

"""Loading Hugging Face models by name or from a folder, and choosing where they run."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathattn_lib.errors import InputError

if TYPE_CHECKING:
    import torch

_WEIGHT_BARS = ("Loading weights", "Writing model shards")
_BAR_DELAY_S = 10


def load_pretrained(loader: Any, name: str | Path, **options: Any) -> Any:
    """`loader.from_pretrained(name)`; a model that is already on disk needs no network."""
    offline: dict[str, Any] = {"local_files_only": True}
    if getattr(loader, "__name__", "").startswith("AutoModel"):
        # These ask the Hub for an adapter even so, and without a network retry for 23 s.
        offline["adapter_kwargs"] = {"local_files_only": True}
    try:
        with quietly(checked=options.get("output_loading_info", False)):
            try:
                return loader.from_pretrained(str(name), **offline, **options)
            except (OSError, ValueError):
                return loader.from_pretrained(str(name), **options)
    except OSError as error:
        raise InputError(
            f"Cannot load the model '{name}'. Its first use needs the network. Without one, run "
            f"`hf download {name} --local-dir FOLDER` on another machine, copy the folder here, "
            f"and pass it in place of the name. ({error})"
        ) from error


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

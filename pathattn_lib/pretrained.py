"""Loading Hugging Face models by name or from a folder, and choosing where they run."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathattn_lib.errors import InputError

if TYPE_CHECKING:
    import torch


def load_pretrained(loader: Any, name: str | Path, **options: Any) -> Any:
    """`loader.from_pretrained(name)`; a model that is already on disk needs no network."""
    try:
        return loader.from_pretrained(str(name), local_files_only=True, **options)
    except (OSError, ValueError):
        pass
    try:
        return loader.from_pretrained(str(name), **options)
    except OSError as error:
        raise InputError(
            f"Cannot load the model '{name}'. Its first use needs the network. Without one, run "
            f"`hf download {name} --local-dir FOLDER` on another machine, copy the folder here, "
            f"and pass it in place of the name. ({error})"
        ) from error


def this_process() -> Any:
    """accelerate's `PartialState`: this process's device, and its place among those launched."""
    import torch
    from accelerate import PartialState

    return PartialState(cpu=not torch.cuda.is_available())


def best_device() -> torch.device:
    """This process's CUDA GPU where there is one, or else the CPU."""
    return this_process().device

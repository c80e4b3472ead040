"""Reading weight files, and seeing a model's weights as they act once adapters are folded in."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from pathattn_lib.errors import InputError

# Training scripts store their best score as a NumPy number. These only rebuild such a number.
_SCALAR = np.float64(0).__reduce__()[0]
_NUMBERS: list[Any] = [
    _SCALAR,
    (_SCALAR, "numpy.core.multiarray.scalar"),  # its name before NumPy 2
    np.dtype,
    np.dtypes.Float64DType,
    np.dtypes.Float32DType,
]


def read_weights(path: Path) -> dict[str, Any]:
    """A safetensors or `torch.save` file, mapped to the CPU. No code in it is ever run."""
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        with torch.serialization.safe_globals(_NUMBERS):
            found = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (OSError, RuntimeError, EOFError, SafetensorError, pickle.UnpicklingError) as error:
        cause = "it does not exist" if not path.exists() else "it is damaged, or not plain tensors"
        raise InputError(
            f"Cannot read weights from {path}: {cause}. Give a whole .safetensors file, or a "
            "dictionary of tensors written by torch.save."
        ) from error
    if not isinstance(found, dict):
        raise InputError(f"{path} holds a {type(found).__name__}. Give a file of named weights.")
    return found


def plain_weights(module: nn.Module, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    """The state of `module` under its own names, with peft's active adapters merged in."""
    if hasattr(module, "lora_A"):
        layer: Any = module
        state = layer.get_base_layer().state_dict(prefix=prefix)
        if not (layer.merged or layer.disable_adapters):
            weight = state[f"{prefix}weight"]
            active = [name for name in layer.active_adapters if name in layer.lora_A]
            change = sum(layer.get_delta_weight(name).detach() for name in active)
            state[f"{prefix}weight"] = (weight + change).to(weight.dtype)
        yield from state.items()
    elif hasattr(module, "original_module"):  # one of peft's modules_to_save
        wrapper: Any = module
        copies = [wrapper.modules_to_save[name] for name in wrapper.active_adapters]
        in_use = wrapper.original_module if wrapper.disable_adapters or not copies else copies[0]
        yield from plain_weights(in_use, prefix)
    else:
        own = (name for name in module.state_dict() if "." not in name)
        yield from ((prefix + name, getattr(module, name).detach()) for name in own)
        for name, child in module.named_children():
            yield from plain_weights(child, f"{prefix}{name}.")

"""Reading weight files, and seeing a model's weights as they act once adapters are folded in."""

import hashlib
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
        yield from plain_weights(_copy_in_use(module), prefix)
    else:
        own = (name for name in module.state_dict() if "." not in name)
        yield from ((prefix + name, getattr(module, name).detach()) for name in own)
        for name, child in module.named_children():
            yield from plain_weights(child, f"{prefix}{name}.")


def merge_adapters(module: nn.Module) -> None:
    """Replace peft's layers under `module` by plain ones that compute the same."""
    child: Any
    for name, child in module.named_children():
        if hasattr(child, "lora_A"):
            child.get_base_layer().load_state_dict(dict(plain_weights(child)))
            setattr(module, name, child.get_base_layer())
        elif hasattr(child, "original_module"):
            setattr(module, name, _copy_in_use(child))
        else:
            merge_adapters(child)


def weights_digest(module: nn.Module) -> str:
    """Changes with any bit of `plain_weights`."""
    digest = hashlib.sha256()
    for name, weight in plain_weights(module):
        digest.update(name.encode())
        digest.update(weight.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _copy_in_use(wrapper: Any) -> nn.Module:
    copies = [wrapper.modules_to_save[name] for name in wrapper.active_adapters]
    return wrapper.original_module if wrapper.disable_adapters or not copies else copies[0]

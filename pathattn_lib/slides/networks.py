"""Pretrained image models as patch encoders. torch is imported when one is first needed."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError

from pathattn_lib.errors import InputError
from pathattn_lib.pretrained import best_device, load_pretrained

if TYPE_CHECKING:
    import torch

BATCH_PX = {"cpu": 2**18}  # a CPU is fastest while a batch's activations stay in its cache
ACCELERATOR_BATCH_PX = 2**23


@dataclass(frozen=True, eq=False)
class Network:
    """`embed` takes normalised pixels [n, 3, side, side] to features [n, width]."""

    embed: Callable[[torch.Tensor], torch.Tensor]
    mean: Sequence[float]
    std: Sequence[float]

    def features(self, patches: np.ndarray) -> Iterator[np.ndarray]:
        """float32 [batch, width] for uint8 patches [n, side, side, 3], one batch at a time."""
        import torch

        device = best_device()
        mean, std = (torch.tensor(part, device=device) * 255 for part in (self.mean, self.std))
        size = max(1, BATCH_PX.get(device.type, ACCELERATOR_BATCH_PX) // patches.shape[1] ** 2)
        for batch in torch.from_numpy(patches).split(size):
            pixels = ((batch.to(device) - mean) / std).permute(0, 3, 1, 2)
            # Float32 on every device: a cohort may be encoded partly on one and partly on another.
            try:
                with torch.inference_mode(), torch.autocast(device.type, enabled=False):
                    features = self.embed(pixels)
            except (RuntimeError, ValueError, AssertionError) as error:
                raise InputError(
                    f"The encoder fails on patches of {patches.shape[1]} px ({error}). Set out_px "
                    "to the size that it was trained on, usually 224."
                ) from error
            yield features.cpu().numpy().copy()  # a class token is a view of all the tokens


@lru_cache(2)
def load_network(source: str, weights: str) -> Network:
    """Load a model once. `weights` is a folder's digest, so that changed weights load again."""
    from transformers import AutoConfig

    try:
        config = load_pretrained(AutoConfig, source)
        return _timm(source) if config.model_type == "timm_wrapper" else _transformers(source)
    except ImportError as error:
        raise InputError(
            f"The encoder '{source}' needs a package that is missing. For timm models, run "
            f"`pip install timm`. ({error})"
        ) from error
    except InputError:
        raise
    except (ValueError, RuntimeError, OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot load '{source}' as an encoder. Give the name or the whole folder of a "
            f"Transformers or timm image model. ({error})"
        ) from error


def _ready(model: Any) -> None:
    """On an x86 CPU, linear layers go through oneDNN: on AMD's, torch's default is much slower."""
    import torch

    model.to(best_device()).eval()
    x86 = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    if x86 and best_device().type == "cpu":
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                layer.register_forward_pre_hook(lambda _, inputs: inputs[0].to_mkldnn())
                layer.register_forward_hook(lambda _, inputs, output: output.to_dense())


def _transformers(source: str) -> Network:
    import torch
    from transformers import AutoModel, BaseImageProcessor

    model, found = load_pretrained(AutoModel, source, dtype=torch.float32, output_loading_info=True)
    model = getattr(model, "vision_model", model)  # the image half of a CLIP
    accepted = inspect.signature(model.forward).parameters
    if "pixel_values" not in accepted:
        raise InputError(f"'{source}' is not an image model. Name a ViT or a ResNet as encoder.")
    # Only the settings: the processors themselves need torchvision, and would crop the patch.
    settings = load_pretrained(BaseImageProcessor, source)
    _ready(model)
    model.config.mask_ratio = 0  # a masked autoencoder would hide a random part of each patch
    options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in accepted else {}
    has_class_token = any(name.endswith("cls_token") for name, _ in model.named_parameters())
    unused = ("pooler.", "mask_token") if has_class_token else ("mask_token",)
    if random := [key for key in found["missing_keys"] if not any(part in key for part in unused)]:
        raise InputError(
            f"'{source}' has no weights for {min(random)} ({len(random)} tensors in all), so its "
            "features would be random. Check that its config.json and weights belong together."
        )

    def embed(pixels: torch.Tensor) -> torch.Tensor:
        output = model(pixel_values=pixels, **options)
        # Not a ViT's pooler, which most checkpoints leave at random weights.
        if has_class_token:
            return output.last_hidden_state[:, 0]
        return output.pooler_output.flatten(1)

    if not getattr(settings, "do_normalize", True):
        return Network(embed, [0.0], [1.0])
    return Network(embed, settings.image_mean, settings.image_std)


def _timm(source: str) -> Network:
    """Through timm itself, which refuses weights that do not fit the architecture."""
    import timm

    name = f"local-dir:{source}" if Path(source).is_dir() else f"hf-hub:{source}"
    model: Any = timm.create_model(name, pretrained=True, num_classes=0)
    _ready(model)

    @lru_cache(1)
    def sized(side: int) -> Any:
        if not hasattr(model, "set_input_size") or model.patch_embed.img_size == (side, side):
            return model
        resized = deepcopy(model)  # resampling a ViT's position embeddings cannot be undone
        resized.set_input_size(img_size=(side, side))
        return resized

    mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    return Network(lambda pixels: sized(pixels.shape[-1])(pixels), mean, std)

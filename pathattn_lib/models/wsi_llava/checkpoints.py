"""Loading a plain language model, or WSI-LLaVA in any of the three layouts that its code writes.

The files decide the layout, not the folder's name:

- full: Llama's weights and `model.mm_projector.*`, in one file or in shards;
- LoRA: `adapter_model.*` and `non_lora_trainables.bin`, on top of a base;
- projector only: `mm_projector.bin`, on top of a base.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from pathattn_lib.errors import InputError
from pathattn_lib.models.weights import read_weights
from pathattn_lib.pretrained import load_pretrained

OFFICIAL_BASE = "liuhaotian/llava-v1.5-7b"
LARGE_WEIGHTS = 2e9  # past this a model loads in bfloat16, and is not copied when saved unchanged
_PROJECTOR_KEYS = {"0.weight", "0.bias", "2.weight", "2.bias"}


@dataclass(frozen=True, eq=False)
class Checkpoint:
    language_model: Any
    tokenizer: Any
    projector: dict[str, Tensor] | None = None  # None for a plain language model


def load_checkpoint(name: str | Path, base: str | Path | None, layers: int | None) -> Checkpoint:
    stored = _stored_config(name)
    if not _is_official(stored):
        return Checkpoint(*load_language_model(name, layers))
    folder = _folder(name)
    adapted = (folder / "adapter_config.json").exists()
    shards = _shards(folder)
    extras = [folder / ("non_lora_trainables.bin" if adapted else "mm_projector.bin")]
    if shards and not adapted:
        return Checkpoint(*load_language_model(folder, layers), _projector(shards, folder))
    projector = _projector(extras, folder)
    if not adapted:
        base = base or _recorded_base(folder, stored.get("_name_or_path"))
        return Checkpoint(*load_language_model(base, layers), projector)
    adapter = json.loads((folder / "adapter_config.json").read_bytes())
    base = base or _recorded_base(folder, adapter.get("base_model_name_or_path"))
    language_model, tokenizer = load_language_model(base, layers)
    return Checkpoint(_with_lora(language_model, folder), tokenizer, projector)


def load_language_model(
    name: str | Path, layers: int | None = None, dtype: Any = None
) -> tuple[Any, Any]:
    """The model, cut to its first `layers`, and its tokenizer. LLaVA's weights load as a Llama."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    config = _config(name, layers)
    dtype = dtype or (torch.bfloat16 if is_large(config) else torch.float32)
    model, outcome = load_pretrained(
        AutoModelForCausalLM, name, config=config, dtype=dtype, output_loading_info=True
    )
    tokenizer = load_pretrained(AutoTokenizer, name, config=config)
    if missing := sorted(outcome["missing_keys"]):
        raise InputError(
            f"{name} has no weights for {missing[0]} ({len(missing)} missing in all). "
            "Give a whole causal language model."
        )
    if tokenizer.eos_token_id is None or len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise InputError(f"{name} has no tokenizer. Copy its base model's tokenizer files into it.")
    return model, tokenizer


def is_large(config: Any) -> bool:
    return 12 * config.num_hidden_layers * config.hidden_size**2 > LARGE_WEIGHTS


def _config(name: str | Path, layers: int | None) -> Any:
    from transformers import AutoConfig, LlamaConfig

    stored = _stored_config(name)
    if _is_official(stored):
        llama = {key: value for key, value in stored.items() if key != "model_type"}
        config = LlamaConfig.from_dict(llama | {"architectures": ["LlamaForCausalLM"]})
    else:
        config = load_pretrained(AutoConfig, name)
    reshaping = ("text_config", "final_logit_softcapping", "logit_scale", "logits_scaling")
    if found := [key for key in reshaping if stored.get(key)]:
        raise InputError(
            f"{name} has '{found[0]}' in its config, which WsiLlava does not follow. "
            "Use a text-only model like Llama, Mistral or Qwen2."
        )
    if layers is not None:
        if not 1 <= layers <= config.num_hidden_layers:
            raise InputError(f"layers={layers}, but {name} has 1 to {config.num_hidden_layers}.")
        config.num_hidden_layers = layers
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[:layers]
    return config


def _stored_config(name: str | Path) -> dict[str, Any]:
    from transformers.utils import cached_file

    if Path(name).is_dir():
        path = Path(name) / "config.json"
    else:
        loader = SimpleNamespace(from_pretrained=cached_file)
        path = Path(load_pretrained(loader, name, filename="config.json"))
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). Give a model's whole folder. One that model.save() "
            "wrote loads with load_model."
        ) from error


def _is_official(config: dict[str, Any]) -> bool:
    """LLaVA's own layout. Transformers' LLaVA has the same type, but nests a `text_config`."""
    return config.get("model_type") in ("llava", "llava_llama") and "text_config" not in config


def _folder(name: str | Path) -> Path:
    from huggingface_hub import snapshot_download

    if Path(name).is_dir():
        return Path(name)
    try:  # this falls back on the cache when there is no network
        return Path(snapshot_download(str(name)))
    except OSError as error:
        raise InputError(f"Cannot fetch '{name}' ({error}). Give a folder instead.") from error


def _shards(folder: Path) -> list[Path]:
    return sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))


def _projector(files: list[Path], folder: Path) -> dict[str, Tensor]:
    found = {
        name.partition("mm_projector.")[2]: weight.float().clone()
        for file in files
        for name, weight in read_weights(file).items()
        if "mm_projector." in name
    }
    if set(found) != _PROJECTOR_KEYS:
        raise InputError(
            f"{folder} has the projector weights {sorted(found)}, but WSI-LLaVA's mlp2x_gelu "
            f"projector has {sorted(_PROJECTOR_KEYS)}. Give a whole WSI-LLaVA checkpoint."
        )
    return found


def _recorded_base(folder: Path, recorded: str | None) -> str | Path:
    """The base that the checkpoint names, which is often a path on its authors' machine."""
    if recorded:
        for place in (Path(recorded), folder.resolve().parent / Path(recorded).name):
            if _shards(place):
                return place
        if Path(recorded).name == Path(OFFICIAL_BASE).name:
            return OFFICIAL_BASE
        if re.fullmatch(r"\w[\w.-]*/[\w.-]+", recorded):
            return recorded
    raise InputError(
        f"{folder} holds only changes to a base model, and that base ({recorded or 'not named'}) "
        f"is not on this machine. Pass base=, its name or folder (officially {OFFICIAL_BASE})."
    )


def _with_lora(model: Any, folder: Path) -> Any:
    from peft import PeftModel

    if not any(folder.glob("adapter_model.*")):
        raise InputError(f"{folder} has no adapter_model file. Give the whole LoRA checkpoint.")
    try:
        adapted = PeftModel.from_pretrained(model, str(folder), torch_device="cpu")
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"The adapter in {folder} does not fit the base model. Pass base=, the model that it "
            f"was trained on. ({str(error)[:300]})"
        ) from error
    merged = adapted.merge_and_unload().requires_grad_(True)
    vars(merged).pop("peft_config", None)
    return merged

"""Which attention modules to tap, and how to listen to each kind.

There are three kinds: Transformers' modules, through a registered attention function;
`torch.nn.MultiheadAttention`; and this library's `FusedAttention`. Both of the last take a hook.
"""

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from pathattn_lib.alignment.tap_rows import Attended
from pathattn_lib.errors import TapError
from pathattn_lib.models.attention import FusedAttention

Capture = Callable[[], Attended]  # called after the forward pass, outside any checkpoint
Keep = Callable[[Capture], None]

_IMPLEMENTATION = "pathattn_tap"
_INTERFACE, _EAGER = "ALL_ATTENTION_FUNCTIONS", "eager_attention_forward"
_CROSS_NAME = re.compile(r"cross|xattn|encoder_attn|multihead_attn|src_attn|encdec", re.IGNORECASE)
_LAYER_LIST = re.compile(r"(?:^|\.)\w+\.\d+(?:\.|$)")


def choose_layers(model: nn.Module, layers: str | Sequence[str]) -> dict[str, nn.Module]:
    found = {}
    for name, module in model.named_modules():
        if isinstance(module, nn.DataParallel) and len(module.device_ids) > 1:
            raise TapError(
                "DataParallel runs copies of the model that the tap cannot follow. Use a process "
                "per GPU, with `accelerate launch` or `torchrun`."
            )
        known = isinstance(module, FusedAttention | nn.MultiheadAttention)
        # peft keeps an idle original beside each module that it trains in full.
        if (known or _scope(module)) and "original_module" not in name:
            found[name] = module
    if layers in ("last", "all"):
        names = _text_to_image(found)
        if not names:
            raise TapError(
                f"{type(model).__name__} has no decoder attention that the tap can read. It reads "
                "torch.nn.MultiheadAttention, and Transformers models that use AttentionInterface."
                + (f" To tap others, name them: layers={list(found)[-1:]}." if found else "")
            )
        return {name: found[name] for name in (names[-1:] if layers == "last" else names)}
    if isinstance(layers, str) or not layers or not set(layers) <= found.keys():
        raise TapError(f"layers={layers!r} must be 'last', 'all' or a list from {list(found)}.")
    return {name: found[name] for name in layers}


def _text_to_image(found: dict[str, nn.Module]) -> list[str]:
    cross = [name for name, module in found.items() if _is_cross(name, module)]
    causal = [name for name in found if getattr(found[name], "is_causal", 0) and name not in cross]
    if causal:
        # Cross-attention outside the decoder, as in a resampler, has no row for any answer token.
        decoder = _LAYER_LIST.split(causal[-1])[0]
        cross, causal = (
            [name for name in names if _LAYER_LIST.split(name)[0] == decoder]
            for names in (cross, causal)
        )
    only_torch = all(isinstance(module, nn.MultiheadAttention) for module in found.values())
    return cross or causal or (list(found) if only_torch else [])


def _is_cross(name: str, module: nn.Module) -> bool:
    if isinstance(module, FusedAttention):
        return module.cross
    return bool(_CROSS_NAME.search(_LAYER_LIST.split(name)[-1]))


def listen(name: str, module: nn.Module, keep: Keep) -> AbstractContextManager:
    """Pass each call's capture to `keep`, until the context ends."""
    if isinstance(module, FusedAttention):
        return module.register_forward_pre_hook(lambda _, args: keep(lambda: _fused(*args)))
    if isinstance(module, nn.MultiheadAttention):
        if module.bias_k is not None or module.add_zero_attn:
            raise TapError(f"'{name}' adds keys of its own (add_bias_kv or add_zero_attn).")
        return module.register_forward_pre_hook(
            lambda _, args, kwargs: keep(_multihead(module, *args, **kwargs)), with_kwargs=True
        )
    return _registered(name, module, keep)


def _fused(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Attended:
    masks = () if mask is None else (mask[(None,) * (4 - mask.ndim)],)
    return Attended(query, key, query.shape[-1] ** -0.5, masks)


def _multihead(
    module: nn.MultiheadAttention,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    *_: Any,
    **__: Any,
) -> Capture:
    """This module projects inside its kernel, so the capture repeats two of the projections."""
    # Taken now, because peft merges its adapters into these only for the length of the call.
    packed, apart = module.in_proj_weight, (module.q_proj_weight, module.k_proj_weight)
    bias, heads = module.in_proj_bias, module.num_heads

    def project(inputs: Tensor, part: int) -> Tensor:
        if inputs.ndim == 2:
            inputs = inputs[None]
        elif not module.batch_first:
            inputs = inputs.transpose(0, 1)
        weight = apart[part] if packed is None else packed.chunk(3)[part]
        with torch.autocast(inputs.device.type, enabled=False):
            projected = inputs.float() @ weight.float().T
        if bias is not None:
            projected = projected + bias.chunk(3)[part]
        return projected.unflatten(-1, (heads, -1)).transpose(1, 2)

    def capture() -> Attended:
        masks = []
        if key_padding_mask is not None:
            masks.append(key_padding_mask.reshape(-1, 1, 1, key_padding_mask.shape[-1]))
        if attn_mask is not None:
            lead = (1, 1) if attn_mask.ndim == 2 else (-1, heads)
            masks.append(attn_mask.reshape(*lead, *attn_mask.shape[-2:]))
        allowed = tuple(~mask if mask.dtype == torch.bool else mask for mask in masks)
        return Attended(project(query, 0), project(key, 1), module.head_dim**-0.5, allowed)

    return capture


def _scope(module: nn.Module) -> dict[str, Any]:
    """The globals of a `forward` that takes its attention from Transformers' interface."""
    for kind in type(module).__mro__ if hasattr(module, "config") else ():
        forward = inspect.unwrap(vars(kind).get("forward", len))
        if inspect.isfunction(forward) and _INTERFACE in forward.__code__.co_names:
            return forward.__globals__
    return {}


@contextmanager
def _registered(name: str, module: Any, keep: Keep) -> Iterator[None]:
    """Give this module alone a config that names our function; the masks stay the model's own."""
    before = module.config
    implementation, listeners = getattr(
        before, _IMPLEMENTATION, (before._attn_implementation or "eager", ())
    )
    if implementation not in ("sdpa", "eager"):
        raise TapError(
            f"'{name}' uses {implementation}, whose masks the tap cannot read. Call "
            "model.set_attn_implementation('sdpa'), which is fused too."
        )
    if implementation == "eager" and _EAGER not in _scope(module):
        raise TapError(f"'{name}' has an eager attention of its own. Load the model with 'sdpa'.")
    _scope(module)[_INTERFACE].register(_IMPLEMENTATION, _tapped_attention)
    tapped = copy.copy(before)
    tapped._attn_implementation_internal = _IMPLEMENTATION  # the property would reach sub-configs
    setattr(tapped, _IMPLEMENTATION, (implementation, (*listeners, keep)))
    module.config = tapped
    try:
        yield
    finally:
        module.config = before


def _tapped_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> Any:
    implementation, listeners = getattr(module.config, _IMPLEMENTATION)
    eager = implementation == "eager"
    causal = options.get("is_causal")
    causal = getattr(module, "is_causal", True) if causal is None else causal
    attended = Attended(
        query,
        key,
        scale=options.get("scaling") or query.shape[-1] ** -0.5,
        masks=tuple(m for m in (attention_mask, options.get("position_bias")) if m is not None),
        causal=causal and not eager and attention_mask is None and query.shape[2] > 1,
        softcap=options.get("softcap") if eager else None,
        sinks=options.get("s_aux") if eager else None,
    )
    for keep in listeners:
        keep(lambda: attended)
    scope = _scope(module)
    attend = scope[_EAGER] if eager else scope[_INTERFACE]["sdpa"]
    return attend(module, query, key, value, attention_mask, **options)

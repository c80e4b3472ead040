"""HistGen's building blocks, rearranged for speed where that keeps the function."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pathattn_lib.models.attention import FusedAttention
from pathattn_lib.models.dropout import Dropout
from pathattn_lib.models.histgen.settings import HistGenSettings

KeysValues = tuple[Tensor, Tensor]  # each [batch, heads, keys, head width]


def positions(length: int, width: int, device: torch.device) -> Tensor:
    """The first rows of the sine and cosine table, [length, width]."""
    return _position_table(1 << length.bit_length(), width, device)[:length]


@lru_cache(maxsize=32)
def _position_table(length: int, width: int, device: torch.device) -> Tensor:
    rates = torch.exp(torch.arange(0, width, 2).float() * (-math.log(10000) / width))
    angles = torch.arange(length).float()[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1).to(device)


def run(layer: Callable[..., Tensor], *inputs: Any, recompute: bool) -> Tensor:
    """Call a layer; with `recompute`, keep only its inputs for the backward pass."""
    if recompute and torch.is_grad_enabled():
        return checkpoint(layer, *inputs, use_reentrant=False)
    return layer(*inputs)


class Norm(nn.Module):
    """The official norm, `a (x - mean) / (s + 1e-6) + b`, whose s has the divisor width - 1.

    The fused kernel has the divisor width, which a factor on the gain undoes. It also puts its
    constant under the root. Inputs carry positions, so s is about 0.5 or more, and there the two
    differ by float32's rounding.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))
        self.shift = nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        width = x.shape[-1]
        return F.layer_norm(x, (width,), self.gain * math.sqrt(1 - 1 / width), self.shift, 1e-6)


class Attention(nn.Module):
    """Multi-head attention whose keys and values can be projected once and kept."""

    def __init__(self, settings: HistGenSettings, cross: bool = False) -> None:
        super().__init__()
        self.heads = settings.heads
        self.query = nn.Linear(settings.width, settings.width)
        self.key = nn.Linear(settings.width, settings.width)
        self.value = nn.Linear(settings.width, settings.width)
        self.output = nn.Linear(settings.width, settings.width)
        self.attend = FusedAttention(cross, settings.attention_dropout)

    def project(self, source: Tensor) -> KeysValues:
        return self._split(self.key(source)), self._split(self.value(source))

    def forward(self, x: Tensor, source: KeysValues, mask: Tensor | None = None) -> Tensor:
        mixed = self._mix(self._split(self.query(x)), *source, mask)
        return self.output(mixed.transpose(1, 2).flatten(2))

    def _mix(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        return self.attend(query, key, value, mask)

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)


class Memory(Attention):
    """The learned memory that image and text both read. Each head keeps its top k rows.

    The choice of rows is a mask on ordinary attention. Gathering them, as the official code does,
    gives a gradient of [heads, queries, rows, head width].
    """

    def __init__(self, settings: HistGenSettings) -> None:
        super().__init__(settings)
        self.top_k = settings.top_k
        self.rows = nn.Parameter(torch.randn(settings.memory_rows, settings.width))
        self.rows.data /= settings.width

    def contents(self) -> KeysValues:
        """The projected memory, which serves every read of a pass or a search."""
        return self.project(self.rows[None])

    def read(self, x: Tensor, contents: KeysValues) -> Tensor:
        return self(x.flatten(0, 1)[None], contents).view(x.shape)

    def _mix(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        if self.top_k < key.shape[2]:
            mask = _highest(query.detach() @ key.detach().mT, self.top_k)
        return self.attend(query, key, value, mask)


def _highest(scores: Tensor, k: int) -> Tensor:
    """True on each row's k highest scores, and on any that tie with the last of them."""
    if scores.is_cpu:  # NumPy's selection is ten times as fast as torch's
        least = np.partition(scores.float().numpy(), -k)[..., -k, None]
        return scores >= torch.from_numpy(least)
    return scores >= scores.topk(k, sorted=False).values.amin(dim=-1, keepdim=True)


class FeedForward(nn.Module):
    def __init__(self, settings: HistGenSettings) -> None:
        super().__init__()
        self.up = nn.Linear(settings.width, settings.feed_forward_width)
        self.down = nn.Linear(settings.feed_forward_width, settings.width)
        self.dropout = Dropout(settings.dropout)

    def forward(self, x: Tensor) -> Tensor:
        # Dropout and ReLU commute, and in this order one tensor fewer is kept for the gradient.
        return self.down(self.dropout(self.up(x)).relu())


class Block(nn.Module):
    """Add positions, then self-attention and a feed-forward, each after its norm."""

    def __init__(self, settings: HistGenSettings) -> None:
        super().__init__()
        self.self_attention = Attention(settings)
        self.feed_forward = FeedForward(settings)
        self.norms = nn.ModuleList(Norm(settings.width) for _ in range(2))
        self.dropout = Dropout(settings.dropout)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        """x is [sequences, places, width]; only `real` [sequences, places] serve as keys."""
        x = self.dropout(x + positions(x.shape[1], x.shape[2], x.device))
        normed = self.norms[0](x)
        source = self.self_attention.project(normed)
        x = x + self.dropout(self.self_attention(normed, source, real[:, None, None]))
        return x + self.dropout(self.feed_forward(self.norms[1](x)))

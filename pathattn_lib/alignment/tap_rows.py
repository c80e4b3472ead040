"""A few rows of an attention matrix, computed in float32 from a layer's queries and keys."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pathattn_lib.errors import TapError

Selection = slice | Tensor | np.ndarray


@dataclass(frozen=True, eq=False)
class Attended:
    """What one layer's attention weights follow from."""

    query: Tensor  # [batch, heads, queries, width]
    key: Tensor  # [batch, key heads, keys, width]; groups of heads may share a key head
    scale: float
    masks: tuple[Tensor, ...] = ()  # 4-D, broadcastable; True to attend, or floats to add
    causal: bool = False
    softcap: float | None = None
    sinks: Tensor | None = None  # [heads]: a logit per head that takes attention from every key


@dataclass(frozen=True, eq=False)
class Picked:
    """Each sample's positions, packed to the left; `real` is False on the padding."""

    index: Tensor  # [batch, most]
    real: Tensor


def select(what: str, chosen: Selection, batch: int, length: int, device: torch.device) -> Picked:
    if isinstance(chosen, slice):
        if any(end is not None and abs(end) > length for end in (chosen.start, chosen.stop)):
            raise TapError(f"{what}={chosen} goes past the {length} {what} that the layer saw.")
        flags = torch.zeros(length, dtype=torch.bool)
        flags[chosen] = True
    else:
        flags = torch.as_tensor(chosen)
    if flags.dtype != torch.bool or flags.shape not in {(length,), (1, length), (batch, length)}:
        raise TapError(
            f"{what} must be a slice, or a boolean mask of shape [{batch}, {length}] like the "
            f"{what} that the layer saw, not {flags.dtype} of shape {list(flags.shape)}."
        )
    flags = flags.expand(batch, length)
    most = int(flags.sum(dim=1).max())
    if not most:
        raise TapError(f"{what} selects none of the {length} {what} that the layer saw.")
    index = flags.byte().argsort(dim=1, descending=True, stable=True)[:, :most]
    return Picked(index.to(device), flags.gather(1, index).to(device))


def attention_rows(attended: Attended, rows: Picked, columns: Picked, per_row: bool) -> Tensor:
    """The mean over heads: [batch, T, I], or without `per_row` its mean over rows, [batch, I]."""
    with torch.autocast(attended.query.device.type, enabled=False):
        weights = _weights(attended, rows.index).mean(dim=1) * rows.real[:, :, None]
        if not per_row:
            weights = (
                weights.sum(dim=1, keepdim=True) / rows.real.sum(1).clamp_min(1)[:, None, None]
            )
        picked = weights.gather(2, columns.index[:, None].expand(-1, weights.shape[1], -1))
        picked = picked * columns.real[:, None]
    return picked if per_row else picked[:, 0]


def _weights(attended: Attended, rows: Tensor) -> Tensor:
    """[batch, heads, T, keys]. The softmax runs over every key, the text's too."""
    query, key = _take_rows(attended.query, rows).float() * attended.scale, attended.key.float()
    batch, heads, count, width = query.shape
    keys = key.shape[2]
    grouped = query.reshape(batch, key.shape[1], -1, width)  # so shared keys are not repeated
    logits = (grouped @ key.mT).view(batch, heads, count, keys)
    if attended.softcap:
        logits = (logits / attended.softcap).tanh() * attended.softcap

    masks = [_take_rows(mask[..., :keys], rows) for mask in attended.masks]
    if attended.causal:
        masks.append(torch.arange(keys, device=rows.device) <= rows[:, None, :, None])
    if masks:
        least = torch.finfo(torch.float32).min  # not -inf, which makes a padding row NaN
        added = [torch.where(m, 0.0, least) if m.dtype == torch.bool else m.float() for m in masks]
        logits = logits + sum(added[1:], added[0]).clamp_min(least)

    if attended.sinks is None:
        return logits.softmax(dim=-1)
    sinks = attended.sinks.float().view(1, heads, 1, 1).expand(batch, heads, count, 1)
    return torch.cat([logits, sinks], dim=-1).softmax(dim=-1)[..., :keys]


def _take_rows(tensor: Tensor, rows: Tensor) -> Tensor:
    """Each sample's own rows of [batch or 1, heads, length or 1, width]."""
    if tensor.shape[2] == 1:
        return tensor.expand(len(rows), -1, rows.shape[1], -1)
    index = rows[:, None, :, None].expand(-1, tensor.shape[1], -1, tensor.shape[3])
    return tensor.expand(len(rows), -1, -1, -1).gather(2, index)

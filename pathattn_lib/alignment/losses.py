"""The alignment losses: how far a model's attention over image tokens is from a reader's."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pathattn_lib.errors import InputError

KINDS = ("paper", "normalised")
_LEAST_SHARE = 1e-12  # keeps the loss and its gradient finite where attention underflows
_LEAST_TOTAL = 1e-20


def alignment_loss(
    attention: Tensor,
    human: Tensor | ArrayLike,
    kind: str = "paper",
    mask: Tensor | ArrayLike | None = None,
) -> Tensor:
    """KL(human || model) over image tokens, averaged over usable samples and over layers.

    `attention` is [batch, I] or [layers, batch, I], and `human` is [batch, I]. `mask` is True on
    real tokens where bags are padded. With no usable sample the loss is 0, and still has a graph.

    "paper" is the formula as printed: a softmax of the attention, and of the human vector scaled
    to a peak of 1. Attention is already a probability, so that loss is nearly flat.
    "normalised" divides each vector by its sum instead.

    >>> loss = output.loss + alignment_loss(attention, human, kind="normalised")
    """
    if kind not in KINDS:
        raise InputError(f"There is no alignment loss '{kind}'. Choose from {KINDS}.")
    attention = torch.atleast_2d(attention).to(torch.promote_types(attention.dtype, torch.float32))
    target, real = _vectors(human, mask)
    if target.shape != attention.shape[-2:]:
        raise InputError(
            f"The attention is {list(attention.shape)} and the human vectors are "
            f"{list(target.shape)}. Give one value per image token of each sample."
        )
    if not (target.isfinite() & (target >= 0)).all():
        raise InputError("A human vector holds a negative value or NaN. Use 0 for unseen tokens.")
    counted = usable(target, real).to(attention.device)
    target, real = target.to(attention), real.to(attention.device)
    attention = attention.masked_fill(~real, 0)
    target = target / target.amax(-1, keepdim=True).where(counted[:, None], 1)

    if kind == "paper":
        least = torch.finfo(attention.dtype).min
        p = target.masked_fill(~real, least).softmax(-1)
        log_q = attention.masked_fill(~real, least).log_softmax(-1).masked_fill(~real, 0)
    else:
        p = target / target.sum(-1, keepdim=True).clamp_min(1)
        total = attention.sum(-1, keepdim=True).clamp_min(_LEAST_TOTAL)
        log_q = (attention / total + _LEAST_SHARE).log()
    divergence = (torch.xlogy(p, p) - p * log_q).sum(-1)  # [batch] or [layers, batch]
    return divergence.where(counted, 0).sum(-1).mean() / counted.sum().clamp_min(1)


def usable(human: Tensor | ArrayLike, mask: Tensor | ArrayLike | None = None) -> Tensor:
    """Which samples, [batch], can teach attention: two tokens or more, and a map that is not 0."""
    target, real = _vectors(human, mask)
    return (real.sum(-1) >= 2) & (target > 0).any(-1)


def _vectors(human: Tensor | ArrayLike, mask: Tensor | ArrayLike | None) -> tuple[Tensor, Tensor]:
    target = torch.atleast_2d(torch.as_tensor(human))
    if mask is None:
        return target, torch.ones_like(target, dtype=torch.bool)
    real = torch.atleast_2d(torch.as_tensor(mask, dtype=torch.bool, device=target.device))
    if real.shape != target.shape:
        raise InputError(
            f"The mask is {list(real.shape)} and the human vectors are {list(target.shape)}. "
            "Give one flag per image token of each sample."
        )
    return target.masked_fill(~real, 0), real

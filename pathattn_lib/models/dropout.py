"""Dropout that is cheap on a CPU, where torch's own is a sixth of a training step."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """On a CPU, one 64-bit draw decides four elements, and the mask is kept as bytes.

    The rate is rounded to a multiple of 1 / 65,536. Draws come from torch's generator.
    """

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and input.is_cpu):
            return F.dropout(input, self.p, self.training)
        draws = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        draws = draws.view(torch.int16)[: input.numel()].view(input.shape)
        keep = draws >= int(self.p * 2**16) - 2**15
        return _Keep.apply(input, keep.view(torch.uint8), 1 / (1 - self.p))


class _Keep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, keep: Tensor, scale: float) -> Tensor:
        ctx.save_for_backward(keep)
        ctx.scale = scale
        return keep.to(x.dtype).mul_(x).mul_(scale)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (keep,), (gradient,) = ctx.saved_tensors, gradients
        return keep.to(gradient.dtype).mul_(gradient).mul_(ctx.scale), None, None

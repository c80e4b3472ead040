"""Fused attention as a module, so that a hook can see its queries and keys."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pathattn_lib.models.dropout import Dropout

_MOST_KEPT = 2**22  # probabilities; beyond this each head's are recomputed in the backward pass


class FusedAttention(nn.Module):
    """Scaled dot-product attention. `cross` marks the places where text attends to the slide."""

    def __init__(self, cross: bool = False, dropout: float = 0.0) -> None:
        super().__init__()
        self.cross = cross
        self.dropout = Dropout(dropout)

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """[batch, heads, tokens, width] in and out; `mask` is True where a query may attend."""
        rate = self.dropout.p if self.training else 0.0
        if not (rate and query.is_cpu):
            return F.scaled_dot_product_attention(query, key, value, mask, dropout_p=rate)
        # The CPU's fused kernel has no dropout, and its fallback keeps three copies of the scores.
        if query.shape[:-1].numel() * key.shape[2] <= _MOST_KEPT:
            return self._by_hand(query, key, value, mask)
        masks = None if mask is None else mask.expand(*query.shape[:-1], key.shape[2])
        heads = [
            checkpoint(
                self._by_hand, *head, masks if masks is None else masks[:, h], use_reentrant=False
            )
            for h, head in enumerate(
                zip(query.unbind(1), key.unbind(1), value.unbind(1), strict=True)
            )
        ]
        return torch.stack(heads, dim=2).transpose(1, 2)

    def _by_hand(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
        scores = query * query.shape[-1] ** -0.5 @ key.mT
        if mask is not None:
            scores += torch.where(mask, 0.0, -torch.inf)
        return self.dropout(scores.softmax(dim=-1)) @ value

"""Fused attention as a module, so that a hook can see its queries and keys."""

import torch.nn.functional as F
from torch import Tensor, nn


class FusedAttention(nn.Module):
    """Scaled dot-product attention. `cross` marks the places where text attends to the slide."""

    def __init__(self, cross: bool = False, dropout: float = 0.0) -> None:
        super().__init__()
        self.cross = cross
        self.dropout = dropout

    def forward(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """[batch, heads, tokens, width] in and out; `mask` is True where a query may attend."""
        rate = self.dropout if self.training else 0.0
        return F.scaled_dot_product_attention(query, key, value, mask, dropout_p=rate)

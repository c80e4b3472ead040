"""HistGen's text side, for a whole answer at once or for one new token at a time."""

import math

import torch
from torch import Tensor, nn

from pathattn_lib.models.dropout import Dropout
from pathattn_lib.models.histgen.layers import (
    Attention,
    FeedForward,
    KeysValues,
    Memory,
    Norm,
    positions,
    run,
)
from pathattn_lib.models.histgen.settings import HistGenSettings


class DecoderLayer(nn.Module):
    def __init__(self, settings: HistGenSettings) -> None:
        super().__init__()
        self.self_attention = Attention(settings)
        self.cross_attention = Attention(settings, cross=True)
        self.feed_forward = FeedForward(settings)
        self.norms = nn.ModuleList(Norm(settings.width) for _ in range(3))
        self.dropout = Dropout(settings.dropout)

    def forward(
        self,
        x: Tensor,
        text_mask: Tensor | None,
        image: KeysValues,
        image_mask: Tensor,
        past: list[Tensor] | None = None,
    ) -> Tensor:
        """`past` holds the keys and values of earlier tokens, and gains those of x."""
        normed = self.norms[0](x)
        keys, values = self.self_attention.project(normed)
        if past:
            keys, values = torch.cat([past[0], keys], dim=2), torch.cat([past[1], values], dim=2)
        if past is not None:
            past[:] = keys, values
        x = x + self.dropout(self.self_attention(normed, (keys, values), text_mask))
        x = x + self.dropout(self.cross_attention(self.norms[1](x), image, image_mask))
        return x + self.dropout(self.feed_forward(self.norms[2](x)))


class Decoder(nn.Module):
    def __init__(self, settings: HistGenSettings) -> None:
        super().__init__()
        self.recompute = False
        self.embedding = nn.Embedding(settings.vocabulary_size, settings.width)
        nn.init.normal_(self.embedding.weight, std=settings.width**-0.5)
        self.dropout = Dropout(settings.dropout)
        self.layers = nn.ModuleList(DecoderLayer(settings) for _ in range(settings.layers))
        self.norm = Norm(settings.width)
        self.head = nn.Linear(settings.width, settings.vocabulary_size)

    def forward(
        self, ids: Tensor, regions: Tensor, is_region: Tensor, memory: Memory, contents: KeysValues
    ) -> Tensor:
        """Log-probabilities [batch, tokens, vocabulary] of the id after each of `ids`."""
        visible = ids != 0  # padding is hidden, but the start id may be 0 too
        visible[:, 0] = True
        text_mask = visible[:, None, None].expand(-1, -1, ids.shape[1], -1).tril()
        x = self.embed(ids, 0, memory, contents)
        for layer, image in zip(self.layers, self.project(regions), strict=True):
            x = run(layer, x, text_mask, image, is_region[:, None, None], recompute=self.recompute)
        return self.predict(x)

    def project(self, regions: Tensor) -> list[KeysValues]:
        """Every layer's keys and values of the region tokens."""
        layers = (layer for layer in self.layers if isinstance(layer, DecoderLayer))
        return [layer.cross_attention.project(regions) for layer in layers]

    def embed(self, ids: Tensor, start: int, memory: Memory, contents: KeysValues) -> Tensor:
        width = self.embedding.embedding_dim
        places = positions(start + ids.shape[1], width, ids.device)[start:]
        x = self.dropout(self.embedding(ids) * math.sqrt(width) + places)
        return x + memory.read(x, contents)

    def predict(self, x: Tensor) -> Tensor:
        return self.head(self.norm(x)).float().log_softmax(dim=-1)


class Writing:
    """A search in progress. Everything is projected once, and only the newest token is read."""

    def __init__(
        self,
        decoder: Decoder,
        regions: Tensor,
        is_region: Tensor,
        memory: Memory,
        contents: KeysValues,
    ) -> None:
        self.decoder, self.memory, self.contents = decoder, memory, contents
        self.images, self.image_mask = decoder.project(regions), is_region[:, None, None]
        self.slides = torch.arange(len(regions), device=regions.device)  # of each hypothesis
        self.pasts: list[list[Tensor]] = [[] for _ in decoder.layers]
        self.length = 0

    def advance(self, parents: Tensor, ids: Tensor) -> Tensor:
        if not torch.equal(self.slides[parents], self.slides):
            self.slides, self.image_mask = self.slides[parents], self.image_mask[parents]
            self.images = [(keys[parents], values[parents]) for keys, values in self.images]
        self.pasts = [[part.index_select(0, parents) for part in past] for past in self.pasts]
        x = self.decoder.embed(ids[:, None], self.length, self.memory, self.contents)
        for layer, image, past in zip(self.decoder.layers, self.images, self.pasts, strict=True):
            x = layer(x, None, image, self.image_mask, past)
        self.length += 1
        return self.decoder.predict(x[:, 0])

"""HistGen's image side: patch features in, one token for each region of consecutive patches out.

The official code takes one slide at a time. Here the regions of a whole batch go through together,
and only the two steps that look across a slide are padded.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pathattn_lib.models.dropout import Dropout
from pathattn_lib.models.histgen.layers import Attention, Block, KeysValues, Memory, Norm, run
from pathattn_lib.models.histgen.settings import HistGenSettings
from pathattn_lib.models.report_model import first_places


class Encoder(nn.Module):
    def __init__(self, settings: HistGenSettings) -> None:
        super().__init__()
        width = settings.width
        self.region_patches = settings.region_patches
        self.prototypes = settings.prototypes
        self.recompute = False
        self.mapping = nn.Linear(settings.feature_width, settings.mapping_width)
        self.embedding = nn.Linear(settings.mapping_width, width)
        self.dropout = Dropout(settings.embedding_dropout)
        self.context = Attention(settings)
        self.global_token = nn.Parameter(torch.randn(1, 1, width))
        self.first_regions = Block(settings)
        self.whole_slide = Block(settings)
        self.second_regions = Block(settings)
        self.norm = Norm(width)
        self.pool_projection = nn.Linear(width, width)
        self.pool_score = nn.Linear(width, 1, bias=False)
        self.pool_output = nn.Linear(width, width)

    def forward(
        self, features: Tensor, counts: Sequence[int], memory: Memory, contents: KeysValues
    ) -> tuple[Tensor, ...]:
        """Each slide's tokens [regions, width], from the slides' rows joined end to end."""
        size, device = self.region_patches, features.device
        regions = [-(-count // size) for count in counts]
        is_region = first_places(regions, device)  # [slides, most regions]
        is_patch = first_places(counts, device)
        is_patch = F.pad(is_patch, (0, max(regions) * size - max(counts)))

        patches = _padded(self._embed(features), is_patch)  # [slides, most regions * size, width]
        picks = torch.stack([torch.linspace(0, n - 1, self.prototypes).long() for n in counts])
        prototypes = patches.take_along_dim(picks.to(device)[..., None], dim=1)
        responses = self.context.project(memory.read(prototypes, contents))
        patches = patches + run(self.context, patches, responses, recompute=self.recompute)

        # Empty slots start at zero and are hidden as keys only. The global token comes last.
        slots = _packed((patches * is_patch[..., None]).unflatten(1, (-1, size)), is_region)
        slots = torch.cat([slots, self.global_token.expand(len(slots), -1, -1)], dim=1)
        real = F.pad(is_patch.unflatten(1, (-1, size))[is_region], (0, 1), value=True)
        slots = run(self.first_regions, slots, real, recompute=self.recompute)

        # Regions meet through their first patch, not the global token: trained weights expect it.
        first, others = slots.split([1, size], dim=1)
        first = self.whole_slide(_padded(first.squeeze(1), is_region), is_region)
        slots = torch.cat([_packed(first, is_region)[:, None], others], dim=1)
        slots = run(self.second_regions, slots, real, recompute=self.recompute)
        return self._pool(self.norm(slots)).split(regions)

    def _embed(self, features: Tensor) -> Tensor:
        # Nothing lies between the two linear maps, so their product does the work of both.
        weight = self.embedding.weight @ self.mapping.weight
        return self.dropout(F.linear(features, weight, self.embedding(self.mapping.bias))).relu()

    def _pool(self, slots: Tensor) -> Tensor:
        """Empty slots and the global token take part, as in the official model."""
        direction = self.pool_score.weight @ self.pool_projection.weight
        scores = F.linear(slots, direction, self.pool_score(self.pool_projection.bias))
        return self.pool_output((scores.tanh().softmax(dim=1) * slots).sum(dim=1)).tanh()


def _padded(rows: Tensor, present: Tensor) -> Tensor:
    """Rows [present.sum(), width] in their places of [slides, places, width], zeros elsewhere."""
    places = present.flatten().nonzero().squeeze(1)
    grid = rows.new_zeros(present.numel(), rows.shape[1]).index_copy_(0, places, rows)
    return grid.unflatten(0, present.shape)


def _packed(grid: Tensor, present: Tensor) -> Tensor:
    """The reverse of `_padded`. Its gradient is much cheaper than that of `grid[present]`."""
    return grid.flatten(0, 1).index_select(0, present.flatten().nonzero().squeeze(1))

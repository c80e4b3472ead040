"""A language model part of the way through a batch of texts, with its keys and values kept."""

import copy
import inspect
from typing import Any, Self

import torch.nn.functional as F
from torch import Tensor


class Writing:
    """Starts by reading `embedded`, padded on the left where `real` is False.

    `first_ids` [batch, 1] come next: the ids whose rows predict the first word of each answer.
    """

    def __init__(self, model: Any, embedded: Tensor, real: Tensor, first_ids: Tensor) -> None:
        from transformers import DynamicCache

        self.first_ids = first_ids
        self._model, self._real = model, real
        self._cache = DynamicCache()  # keeps keys outside a sliding window too, in their columns
        renamed = "cache" in inspect.signature(model.base_model.forward).parameters  # within 5.x
        self._cache_name = "cache" if renamed else "past_key_values"
        self._run(embedded)

    def read(self, ids: Tensor) -> Tensor:
        """The hidden states [batch, length, width] of these next ids."""
        self._real = F.pad(self._real, (0, ids.shape[1]), value=True)
        return self._run(self._model.get_input_embeddings()(ids))

    def keep(self, rows: Tensor) -> None:
        """Go on with these rows only. One may be named several times."""
        if rows.tolist() != list(range(len(self._real))):
            self._cache.reorder_cache(rows)
            self._real = self._real[rows]

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._cache = copy.deepcopy(self._cache)
        return twin

    def _run(self, embedded: Tensor) -> Tensor:
        places = (self._real.cumsum(dim=1) - 1).clamp(min=0)[:, -embedded.shape[1] :]
        return self._model.base_model(
            inputs_embeds=embedded,
            attention_mask=self._real,
            position_ids=places,
            use_cache=True,
            **{self._cache_name: self._cache},
        ).last_hidden_state

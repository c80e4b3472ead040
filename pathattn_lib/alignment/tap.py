"""Read a model's attention while the model keeps its fused kernels.

The tap keeps the queries and keys that the chosen layers computed anyway. Afterwards it computes
only the rows that are asked for, in float32, so its memory grows as answer tokens x keys.
It adds no operation to the forward pass, so a checkpointed layer recomputes the same graph
whether or not the tap is still attached.
"""

from __future__ import annotations

import traceback
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pathattn_lib.alignment.tap_layers import Capture, choose_layers, listen
from pathattn_lib.alignment.tap_rows import Selection, attention_rows, select
from pathattn_lib.errors import TapError


class AttentionTap:
    """Attach to the attention through which a model's text reads its image.

    That is the decoder's cross-attention where it has one, and otherwise its self-attention.
    `layers` is "last", "all" or a list of module names; `names` says what was chosen.

    >>> with AttentionTap(model) as tap:
    ...     output = model(**batch)
    >>> attention = tap.attention(queries=answer_rows, keys=image_columns)  # [batch, I]
    """

    def __init__(self, model: nn.Module, layers: str | Sequence[str] = "last") -> None:
        self._modules = choose_layers(model, layers)
        self._stacked = layers != "last"
        self._captures: dict[str, Capture] = {}
        self._passes: Counter[str] = Counter()
        self._graphless = False
        self._attached = ExitStack()

    @property
    def names(self) -> list[str]:
        return list(self._modules)

    def __enter__(self) -> AttentionTap:
        self._captures.clear()
        self._passes.clear()
        with ExitStack() as stack:
            for name, module in self._modules.items():
                stack.enter_context(listen(name, module, partial(self._keep, name)))
            self._attached.push(stack.pop_all())
        return self

    def __exit__(self, *error: object) -> None:
        self._attached.close()

    def attention(self, queries: Selection, keys: Selection, per_row: bool = False) -> Tensor:
        """The latest forward pass's attention from `queries` to `keys`, before dropout.

        Each is a slice, or a boolean mask [batch, length]. The result is the mean over heads and
        rows, [batch, I], or with `per_row` [batch, T, I]. Where masks select unequal numbers,
        each sample's are packed to the left and padded with 0. Unless `layers` is "last", a first
        axis counts the layers.
        """
        if self._graphless and torch.is_grad_enabled():
            raise TapError(
                "The tapped layers ran under reentrant gradient checkpointing, which keeps no "
                "graph, so the alignment loss would train nothing. Checkpoint with "
                "use_reentrant=False."
            )
        layers = [self._read(name, queries, keys, per_row) for name in self._modules]
        if not self._stacked:
            return layers[0]
        return torch.stack([layer.to(layers[-1].device) for layer in layers])

    def _keep(self, name: str, capture: Capture) -> None:
        self._captures[name] = capture
        self._passes[name] += 1
        self._graphless = not torch.is_grad_enabled() and _inside_autograd_function()

    def _read(self, name: str, queries: Selection, keys: Selection, per_row: bool) -> Tensor:
        if name not in self._captures:
            raise TapError(
                f"'{name}' has not run under the tap. Call the model inside the `with` block, or "
                "name layers that it uses: AttentionTap(model, layers=[...])."
            )
        attended = self._captures[name]()
        batch, _, length, _ = attended.query.shape
        if self._passes[name] > 1 and length == 1:
            raise TapError(
                "The model generated token by token under the tap, which sees only the last step. "
                "Generate first, then tap one forward pass over the finished text."
            )
        device = attended.query.device
        rows = select("queries", queries, batch, length, device)
        columns = select("keys", keys, batch, attended.key.shape[2], device)
        if len(self._modules) > 1 and torch.is_grad_enabled():
            # Recomputing holds one layer's [heads, T, keys] at a time, not every layer's.
            return checkpoint(attention_rows, attended, rows, columns, per_row, use_reentrant=False)
        return attention_rows(attended, rows, columns, per_row)


def _inside_autograd_function() -> bool:
    """Tells reentrant checkpointing, which turns gradients off, from the user's own `no_grad`."""
    apply = torch.autograd.Function.apply.__code__
    return any(frame.f_code is apply for frame, _ in traceback.walk_stack(None))

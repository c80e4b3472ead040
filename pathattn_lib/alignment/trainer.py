"""Transformers' `Trainer`, with the alignment loss added to the model's own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Trainer

from pathattn_lib.alignment.losses import alignment_loss, usable
from pathattn_lib.alignment.tap import AttentionTap
from pathattn_lib.errors import InputError

_OWN_KEYS = ("human_attention", "answer_rows", "image_columns")
_IGNORED_LABEL = -100


class AlignedTrainer(Trainer):
    """A `Trainer` whose examples also hold `human_attention`: a value per image token.

    A slide that nobody read has zeros. The answer's rows follow from `labels`. The image's columns
    are the model's image tokens in `input_ids`, or else an encoder's output. Boolean `answer_rows`
    and `image_columns` in the batch override either. Evaluation reports the text loss alone.

    >>> AlignedTrainer(model, arguments, train_dataset=examples, alignment_weight=1.0).train()
    """

    def __init__(
        self,
        *args: Any,
        alignment: str = "normalised",
        alignment_weight: float = 1.0,
        layers: str | Sequence[str] = "last",
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        self.alignment, self.alignment_weight, self.layers = alignment, alignment_weight, layers
        self._usable_in_step = 1.0
        self._step_losses: list[float] = []

    def _set_signature_columns_if_needed(self) -> None:
        super()._set_signature_columns_if_needed()
        self._signature_columns: list[str] = list({*self._signature_columns, *_OWN_KEYS})

    def get_batch_samples(self, epoch_iterator: Iterator, num_batches: int, device: Any) -> Any:
        """Count the step's usable maps, so that each weighs the same however batches are split."""
        batches, items = super().get_batch_samples(epoch_iterator, num_batches, device)
        if any("human_attention" not in batch for batch in batches):
            raise InputError(
                "A training batch has no 'human_attention'. Put it in every example, as zeros for "
                "a slide that nobody read, and let the collator pass it on."
            )
        count = sum(float(usable(batch["human_attention"]).sum()) for batch in batches)
        mean = self.accelerator.reduce(torch.tensor(count, device=device), "mean")
        self._usable_in_step = float(mean) or 1.0
        if mean:
            self._step_losses.append(0.0)
        return batches, items

    def compute_loss(
        self,
        model: nn.Module,
        inputs: Mapping[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Tensor | None = None,
    ) -> Any:
        plain = _without_own_keys(inputs)
        if not model.training:
            return super().compute_loss(model, plain, return_outputs, num_items_in_batch)
        with AttentionTap(model, self.layers) as tap:
            loss, outputs = super().compute_loss(model, plain, True, num_items_in_batch)

        config = getattr(self.model, "config", None)
        columns = _image_columns(inputs, config)
        attention = tap.attention(_answer_rows(inputs, config), columns)
        human, real = _fitted(inputs["human_attention"], attention.shape[-1], columns)
        share = usable(human, real).sum() / self._usable_in_step
        term = alignment_loss(attention, human, self.alignment, real) * share
        if self._step_losses:
            self._step_losses[-1] += float(term.detach())

        counts_tokens = self.model_accepts_loss_kwargs and num_items_in_batch is not None
        if not counts_tokens and self.compute_loss_func is None:
            term = term * self.current_gradient_accumulation_steps  # which the Trainer divides by
        loss = loss + self.alignment_weight * term
        return (loss, outputs) if return_outputs else loss

    def prediction_step(
        self, model: nn.Module, inputs: Mapping[str, Any], *args: Any, **options: Any
    ) -> Any:
        return super().prediction_step(model, _without_own_keys(inputs), *args, **options)

    def log(self, logs: dict[str, float], *args: Any, **options: Any) -> None:
        if "loss" in logs and self._step_losses:
            mean = torch.tensor(self._step_losses, device=self.args.device).mean()
            logs["alignment_loss"] = float(self.accelerator.reduce(mean, "mean"))
            self._step_losses.clear()
        super().log(logs, *args, **options)


def _without_own_keys(inputs: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in inputs.items() if key not in _OWN_KEYS}


def _answer_rows(inputs: Mapping[str, Tensor], config: Any) -> Tensor:
    """The rows that predict a label. A decoder-only model predicts each from the row before."""
    if "answer_rows" in inputs:
        return inputs["answer_rows"].bool()
    labelled = inputs["labels"] != _IGNORED_LABEL
    if getattr(config, "is_encoder_decoder", False):
        return labelled
    return nn.functional.pad(labelled[:, 1:], (0, 1))


def _image_columns(inputs: Mapping[str, Tensor], config: Any) -> Tensor | slice:
    if "image_columns" in inputs:
        return inputs["image_columns"].bool()
    if (image_id := getattr(config, "image_token_id", None)) is not None and "input_ids" in inputs:
        return inputs["input_ids"] == image_id
    if getattr(config, "is_encoder_decoder", False):
        return inputs["attention_mask"].bool() if "attention_mask" in inputs else slice(None)
    raise InputError(
        "Nothing says which of this model's inputs are the image. Add 'image_columns' to every "
        "example: a flag for each input position."
    )


def _fitted(human: Tensor, width: int, columns: Tensor | slice) -> tuple[Tensor, Tensor]:
    """The human vectors less their spare padding, and which of their places are image tokens."""
    counts = width if isinstance(columns, slice) else columns.sum(dim=1, keepdim=True)
    real = (torch.arange(human.shape[1], device=human.device) < counts).expand_as(human)
    if human.shape[1] < width or human[~real].any():
        raise InputError(
            f"'human_attention' has {human.shape[1]} values a slide, which do not fit the batch's "
            f"image tokens (at most {width}). Give one value per image token, then only zeros."
        )
    return human[:, :width], real[:, :width]

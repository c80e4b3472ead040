"""Every setting that decides what a fine-tuning run produces."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from pathattn_lib.errors import InputError

Loss = Literal["findings", "normalised", "paper", None]
Control = Literal["shuffled", "uniform", None]
Layers = Literal["last", "all"]
Optimiser = Literal["adamw", "histgen"]
Selection = Literal["loss", "bleu_4", None]
Precision = Literal["auto", "bf16", "float32"]

WARM_UP_SHARE = 0.03
FINDINGS_WEIGHT = 0.3  # chosen on validation cases, where 1 cost Gleason accuracy


@dataclass(frozen=True)
class Recipe:
    """Settings of `fine_tune`, which also takes each of them as a keyword.

    >>> Recipe(loss="paper", layers="all", epochs=3)
    """

    loss: Loss = "findings"
    """By default, pull each finding's sentence to where readers spoke of that finding. The others
    pull the whole report to one map. None trains on the text alone."""
    weight: float | None = None
    """The paper's λ. None is 0.3 for the "findings" loss, and the paper's 1 for the others."""
    layers: Layers = "last"
    control: Control = None
    """Align with another slide's maps, or with a flat one, to see what the readers add."""

    lora_rank: int | None = 8
    """LoRA's r, with alpha = 2r. None trains every weight."""
    lora_dropout: float = 0.0
    adapt_encoder: bool | None = None
    """Beside LoRA, train HistGen's projection and pooler. None: with the "findings" loss only."""

    epochs: int = 5
    batch_size: int = 8
    """Cases in one optimiser step, over all processes together."""
    micro_batch: int = 8
    """The most cases in one forward pass. Gradients accumulate until the batch is complete."""
    learning_rate: float = 1e-3
    projector_rate: float | None = None
    """A rate of its own for WSI-LLaVA's projector."""
    weight_decay: float = 0.0
    optimiser: Optimiser = "adamw"
    """AdamW on a cosine schedule with the gradient's norm clipped at 1, as in WSI-LLaVA; or
    HistGen's AMSGrad, with the rate times 0.8 each epoch and each element clipped at 0.1."""
    augment: bool = False
    """Show each bag from a new corner, with some patches missing, in each epoch."""

    select: Selection = "loss"
    """Keep the epoch with the best validation text loss or BLEU-4. None keeps the last."""
    precision: Precision = "auto"
    """By default, bf16 where the GPU or CPU has instructions for it, and float32 elsewhere."""
    gradient_checkpointing: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):  # as a sweep over np.arange or np.logspace gives
                object.__setattr__(self, name, value.item())
        for name in ("epochs", "batch_size", "micro_batch", "lora_rank", "seed"):
            value = getattr(self, name)
            if not isinstance(value, int) and (name, value) != ("lora_rank", None):
                raise InputError(f"{name} must be a whole number, and is {value!r}.")
        choices = {
            "loss": Loss,
            "layers": Layers,
            "control": Control,
            "optimiser": Optimiser,
            "select": Selection,
            "precision": Precision,
        }
        for name, kind in choices.items():
            if (value := getattr(self, name)) not in get_args(kind):
                raise InputError(f"{name}={value!r} is unknown. Choose from {get_args(kind)}.")
        for name in ("epochs", "batch_size", "micro_batch", "lora_rank", "learning_rate"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"{name} must be above 0, and is {value}.")
        for name in ("weight", "weight_decay", "projector_rate", "lora_dropout", "seed"):
            if (value := getattr(self, name)) is not None and not value >= 0:
                raise InputError(f"{name} must be 0 or more, and is {value}.")

    @property
    def alignment_weight(self) -> float:
        if self.weight is not None:
            return self.weight
        return FINDINGS_WEIGHT if self.loss == "findings" else 1.0

    @property
    def adapts_encoder(self) -> bool:
        return self.loss == "findings" if self.adapt_encoder is None else self.adapt_encoder

    def rate_factor(self, step: int, steps_per_epoch: int) -> float:
        """What the learning rates are multiplied by at this step, counted from 0."""
        if self.optimiser == "histgen":
            return 0.8 ** (step // steps_per_epoch)
        total = self.epochs * steps_per_epoch
        warm_up = math.ceil(WARM_UP_SHARE * total)
        if step < warm_up:
            return (step + 1) / warm_up
        return 0.5 * (1 + math.cos(math.pi * (step - warm_up) / (total - warm_up)))

"""What the one training loop, generator and evaluator need from a report generator."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from pathattn_lib import storage
from pathattn_lib.errors import InputError
from pathattn_lib.models.token_map import TokenMap
from pathattn_lib.models.weights import merge_adapters, weights_digest
from pathattn_lib.pretrained import best_device
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.hilbert import patch_order

FORMAT_VERSION = 1
DESCRIPTION = "model.json"
WEIGHTS = "weights.safetensors"

Span = tuple[int, int]


@dataclass(frozen=True, eq=False)
class SlideInput:
    """A slide as a model takes it, on the CPU: feature rows, or image tokens if `encoded`."""

    values: Tensor
    encoded: bool = False


class Forced(NamedTuple):
    """A teacher-forced pass. Q and K are the query and key axes of the tapped attention."""

    log_probs: Tensor  # [batch, Q]: each answer id's, at the row that predicts it; 0 elsewhere
    answer_rows: Tensor  # bool [batch, Q]
    image_columns: Tensor  # bool [batch, K]


class ReportModel(nn.Module, ABC):
    """The base of `HistGen` and `WsiLlava`. It keeps working once peft has injected adapters."""

    protocol: ClassVar[str]  # its name in saved files, and the text metrics of its own paper
    lora_targets: ClassVar[str]  # peft's target_modules
    trained_in_full: ClassVar[list[str]]  # peft's modules_to_save
    encoder_parts: ClassVar[tuple[str, ...]] = ()  # more of them, for `Recipe.adapt_encoder`
    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("feature_mean", torch.zeros(settings.feature_width))
        self.register_buffer("feature_scale", torch.ones(settings.feature_width))

    @abstractmethod
    def runs(self, patches: int) -> tuple[np.ndarray, np.ndarray]:
        """Where each image token starts and ends, among this many patches in reading order."""

    @abstractmethod
    def slide_input(self, bag: Bag) -> SlideInput:
        """The bag after every leading stage that is frozen now, so that it can be kept."""

    @abstractmethod
    def tokenize(self, report: str) -> list[int]:
        """The ids that the model should write, with the end id, cut to its maximum."""

    @abstractmethod
    def detokenize(self, ids: Sequence[int]) -> tuple[str, list[Span]]:
        """The text, and each id's characters in it (none for the end id)."""

    @abstractmethod
    def forward(
        self,
        slides: Sequence[SlideInput],
        answers: Sequence[Sequence[int]],
        questions: Sequence[str | None] | None = None,
    ) -> Forced:
        """Score the answers, in one pass over slides of any sizes."""

    @abstractmethod
    def write(
        self,
        slides: Sequence[SlideInput],
        questions: Sequence[str | None] | None = None,
        *,
        beams: int | None = None,
    ) -> list[list[int]]:
        """An answer for each slide, as `tokenize` would give it. Nothing is sampled."""

    @abstractmethod
    def set_gradient_checkpointing(self, on: bool) -> None:
        """Recompute activations in the backward pass, to save memory."""

    @classmethod
    @abstractmethod
    def restore(cls, folder: Path, description: dict[str, Any]) -> Self:
        """The model that `save` wrote to `folder`. `load_model` calls this."""

    @abstractmethod
    def _description(self) -> dict[str, Any]:
        """All that decides the model's behaviour besides its settings and weights, as JSON."""

    @abstractmethod
    def _save_weights(self, folder: Path) -> None: ...

    @property
    def device(self) -> torch.device:
        return self.feature_mean.device

    @property
    def needs_own_order(self) -> bool:
        """Whether the weights were trained on one patch order, which augmenting must keep."""
        return False

    def token_map(self, bag: Bag) -> TokenMap:
        """Which of the bag's patches stand behind each image token. Needs coordinates."""
        return TokenMap.of_runs(*self.runs(len(bag)), bag, self.reading_order(bag))

    def is_pooled(self, bag: Bag) -> bool:
        """Whether the bag's rows are image tokens already, and not patches."""
        return False

    def place(self) -> Self:
        """Move from the CPU to a GPU if there is one. Only a language model stays in 16 bits."""
        for name, part in self.named_children():
            if name != "language_model":
                part.float()
        for name, buffer in self.named_buffers(recurse=False):
            setattr(self, name, buffer.float())
        return self.to(best_device()) if self.device.type == "cpu" else self

    def write_and_replay(
        self, slides: Sequence[SlideInput], questions: Sequence[str | None], beams: int | None
    ) -> tuple[list[list[int]], Callable[[], Forced]]:
        """`write`, and a call that makes one teacher-forced pass over what was written."""
        written = self.write(slides, questions, beams=beams)
        return written, partial(self, slides, written, questions)

    def arranged(self, bag: Bag) -> Bag:
        """The bag in the order that the model reads it."""
        order = self.reading_order(bag)
        return bag if order is None else bag.take(order)

    def reading_order(self, bag: Bag) -> np.ndarray | None:
        """The permutation behind `arranged`. None leaves the bag as it is, as without positions."""
        if self.settings.order is None or self.is_pooled(bag):
            return None
        if bag.coords is None or len(bag.coords) != len(bag):
            return None
        return patch_order(bag.coords, self.settings.order)

    def slide_input_as_given(self, bag: Bag) -> SlideInput:
        """`slide_input` for patches that are in the wanted order already."""
        return self.slide_input(bag if self.is_pooled(bag) else replace(bag, coords=None))

    def standardise(self, features: ArrayLike | Tensor) -> Self:
        """From now on, centre and scale every input as these [patches, width] rows need.

        Call it before training a new model, on training slides only. It is saved with the model.
        """
        rows = self._checked(features, "The features")
        spread = rows.std(dim=0, correction=0)
        self.feature_mean.copy_(rows.mean(dim=0))
        self.feature_scale.copy_(torch.where(spread > 1e-6, spread, 1))
        return self

    def fingerprint(self) -> str:
        """A digest that changes with any setting, the tokenizer, or any bit of any weight."""
        return storage.fingerprint(asdict(self.settings), self._description(), weights_digest(self))

    def merge_adapters(self) -> Self:
        """Fold peft's adapters, if there are any, into the weights, and take them out."""
        merge_adapters(self)
        vars(self).pop("peft_config", None)
        return self

    def save(self, folder: str | Path) -> Path:
        """Write a new folder for `load_model`. Adapters are merged into the saved weights."""
        folder = Path(folder)
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
        if folder.exists():
            raise InputError(f"{folder} exists and is not empty. Save the model to a new folder.")
        description = {
            "version": FORMAT_VERSION,
            "kind": self.protocol,
            "settings": asdict(self.settings),
            **self._description(),
        }
        with storage.atomic(folder) as scratch:
            scratch.mkdir()
            self._save_weights(scratch)
            (scratch / DESCRIPTION).write_text(json.dumps(description, indent=1), encoding="utf-8")
        return folder

    def _features(self, bag: Bag) -> Tensor:
        return self._checked(bag.features, f"The features of {bag.name or 'this bag'}")

    def _checked(self, features: ArrayLike | Tensor, subject: str) -> Tensor:
        rows = torch.as_tensor(features, dtype=torch.float32)
        if rows.ndim != 2 or not len(rows):
            raise InputError(
                f"{subject} have the shape {tuple(rows.shape)}. Give one row for each patch, "
                "and at least one patch."
            )
        if rows.shape[1] != self.settings.feature_width:
            raise InputError(
                f"{subject} are {rows.shape[1]} wide, but this model takes "
                f"{self.settings.feature_width}. Use the encoder that the model was trained with."
            )
        if not rows.sum().isfinite():
            raise InputError(f"{subject} hold NaN or infinite values. Encode the slide again.")
        return rows

    def _standardised(self, features: Tensor) -> Tensor:
        return (features.to(self.device) - self.feature_mean).div_(self.feature_scale)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """No dropout and no gradients inside; every module's mode is put back afterwards."""
        training = [module for module in self.modules() if module.training]
        for module in training:
            module.training = False
        try:
            with torch.no_grad():
                yield
        finally:
            for module in training:
                module.training = True


def tokens_within(spans: Sequence[Span], passage: Span) -> np.ndarray:
    """Bool [tokens]: which of `detokenize`'s spans overlap these characters."""
    starts, ends = np.array(spans).T
    return (starts < passage[1]) & (ends > passage[0])


def first_places(lengths: Sequence[int], device: torch.device) -> Tensor:
    """Bool [batch, longest], True on the first `length` places of each row."""
    places = torch.arange(max(lengths), device=device)
    return places < torch.tensor(lengths, device=device)[:, None]

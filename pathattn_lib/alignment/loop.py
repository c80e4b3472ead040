"""The one training loop. Each step's randomness comes from the seed and the step's number alone,
so a run that resumes from a checkpoint ends exactly as an unbroken one does.
"""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from accelerate.utils import gather_object
from tqdm.auto import tqdm

from pathattn_lib.alignment.examples import Example, Examples
from pathattn_lib.alignment.objective import (
    accumulate_gradients,
    micro_batches,
    mixed_precision,
    summed,
    teacher_forced,
)
from pathattn_lib.alignment.recipe import Recipe
from pathattn_lib.errors import InputError
from pathattn_lib.models.report_model import ReportModel
from pathattn_lib.pretrained import this_process
from pathattn_lib.scores.text import text_scores
from pathattn_lib.storage import atomic

CHECKPOINT_EVERY_S = 30.0
WATCH_EVERY_S = 5.0


class Loop:
    """Trains the weights of `model` that require a gradient."""

    def __init__(
        self, model: ReportModel, train: Examples, validation: Examples, recipe: Recipe
    ) -> None:
        self.model, self.train, self.validation, self.recipe = model, train, validation, recipe
        self.process = this_process()
        self.weights = {name: w for name, w in model.named_parameters() if w.requires_grad}
        self.steps_per_epoch = math.ceil(len(train) / recipe.batch_size)
        self.optimiser = self._optimiser()
        self.history: list[dict[str, float]] = []
        self.best: dict[str, torch.Tensor] = {}

    def run(
        self, checkpoint: Path, name: str, watch: Callable[[pd.DataFrame], None]
    ) -> pd.DataFrame:
        """Train to the last epoch, from `checkpoint` if it exists, and return a row per step."""
        if checkpoint.exists():
            self._resume(checkpoint)
        self.process.wait_for_everyone()
        done, total = len(self.history), self.recipe.epochs * self.steps_per_epoch
        leads = self.process.is_main_process
        saved_at = watched_at = time.monotonic()
        bar = partial(tqdm, desc=name, total=total, initial=done, unit="step", leave=False)
        for step in bar(range(done, total)) if leads else range(done, total):
            self.history.append(self._step(step))
            if (step + 1) % self.steps_per_epoch == 0 and len(self.validation):
                self._validate()
            if leads and time.monotonic() - saved_at >= CHECKPOINT_EVERY_S:
                self._save(checkpoint)
                saved_at = time.monotonic()
            if leads and time.monotonic() - watched_at >= WATCH_EVERY_S:
                watch(pd.DataFrame(self.history))
                watched_at = time.monotonic()
        self._set_weights(self.best)
        return pd.DataFrame(self.history)

    def _step(self, step: int) -> dict[str, float]:
        recipe, rank = self.recipe, self.process.process_index
        epoch, place = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([recipe.seed, epoch]).permutation(len(self.train))
        batch = order[place * recipe.batch_size :][: recipe.batch_size].tolist()
        self.model.eval()  # frozen stages run without dropout
        examples = [
            self.train.get(
                index,
                np.random.default_rng([recipe.seed, epoch, index, 1]) if recipe.augment else None,
            )
            for index in batch[rank :: self.process.num_processes]
        ]
        torch.manual_seed(np.random.default_rng([recipe.seed, step, rank, 2]).integers(2**62))
        self.model.train()
        losses = accumulate_gradients(self.model, examples, recipe)
        if not math.isfinite(losses["text_loss"]):
            raise InputError(
                f"The text loss is {losses['text_loss']} at step {step + 1}. Lower learning_rate, "
                "or look for NaN in the features."
            )
        if recipe.optimiser == "histgen":
            torch.nn.utils.clip_grad_value_(self.weights.values(), 0.1)
        else:
            torch.nn.utils.clip_grad_norm_(self.weights.values(), 1.0)
        for group in self.optimiser.param_groups:
            group["lr"] = group["full_rate"] * recipe.rate_factor(step, self.steps_per_epoch)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return {"step": step + 1, "epoch": epoch + 1, "cases": len(batch), **losses}

    def _validate(self) -> None:
        column = f"val_{self.recipe.select}"
        self.model.eval()
        with torch.no_grad(), mixed_precision(self.recipe, self.process.device):
            score = self._bleu() if self.recipe.select == "bleu_4" else self._text_loss()
        self.history[-1][column] = score
        scores = [row[column] for row in self.history if column in row]
        if score == (max if self.recipe.select == "bleu_4" else min)(scores):
            self.best = {name: w.detach().to("cpu", copy=True) for name, w in self.weights.items()}

    def _validation_passes(self) -> Iterator[list[Example]]:
        own = range(self.process.process_index, len(self.validation), self.process.num_processes)
        return micro_batches(map(self.validation.get, own), self.recipe)

    def _text_loss(self) -> float:
        totals = torch.zeros(2, device=self.process.device)
        for part in self._validation_passes():
            forced = teacher_forced(self.model, part)
            totals += torch.stack([-forced.log_probs.float().sum(), forced.answer_rows.sum()])
        loss, tokens = summed(totals).tolist()
        return loss / tokens

    def _bleu(self) -> float:
        pairs = []
        for part in self._validation_passes():
            written = self.model.write([e.slide for e in part], [e.question for e in part])
            for ids, example in zip(written, part, strict=True):
                pairs.append([self.model.detokenize(text)[0] for text in (ids, example.answer)])
        generated, references = zip(*gather_object(pairs), strict=True)
        return text_scores(generated, references, protocol=self.model.protocol)["bleu_4"]

    def _optimiser(self) -> torch.optim.Optimizer:
        recipe = self.recipe
        by_rate: dict[float, list[torch.nn.Parameter]] = {}
        for name, weight in self.weights.items():
            in_projector = any(part in name for part in self.model.trained_in_full)
            rate = recipe.projector_rate if in_projector else None
            by_rate.setdefault(recipe.learning_rate if rate is None else rate, []).append(weight)
        groups = [{"params": weights, "full_rate": rate} for rate, weights in by_rate.items()]
        if recipe.optimiser == "histgen":
            return torch.optim.Adam(groups, weight_decay=recipe.weight_decay, amsgrad=True)
        return torch.optim.AdamW(groups, weight_decay=recipe.weight_decay, fused=True)

    def _save(self, checkpoint: Path) -> None:
        state = {
            "weights": {name: weight.detach() for name, weight in self.weights.items()},
            "optimiser": self.optimiser.state_dict(),
            "best": self.best,
            "history": self.history,
        }
        with atomic(checkpoint) as scratch, scratch.open("wb") as file:
            torch.save(state, file)

    def _resume(self, checkpoint: Path) -> None:
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        self._set_weights(state["weights"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.best, self.history = state["best"], state["history"]

    def _set_weights(self, values: dict[str, torch.Tensor]) -> None:
        with torch.no_grad():
            for name, value in values.items():
                self.weights[name].copy_(value)

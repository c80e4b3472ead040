"""Cases as the training loop takes them: a slide, an answer, and readers' maps on its tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathattn_lib.alignment.recipe import Recipe
from pathattn_lib.alignment.targets import Targets
from pathattn_lib.cohorts.cohort import Case, Cohort
from pathattn_lib.errors import InputError
from pathattn_lib.models.report_model import ReportModel, SlideInput
from pathattn_lib.models.token_map import TokenMap
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.hilbert import patch_order

MEMORY_BYTES = 512 * 2**20
"""What is kept between epochs. Bags beyond it are read again, so a cohort never fills memory."""
LEAST_KEPT_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Example:
    """The answer tokens `rows[k]` should attend as `human[k]`. None trains on the text alone."""

    slide: SlideInput
    answer: list[int]
    question: str | None
    rows: np.ndarray | None = None  # bool [maps, answer tokens]
    human: np.ndarray | None = None  # [maps, image tokens]


class Examples:
    """The examples of some cases for one model, made when they are first needed.

    Make this after choosing what to train: a model's frozen stages run once per slide, here.
    """

    def __init__(
        self, model: ReportModel, cohort: Cohort, cases: Sequence[Case], recipe: Recipe
    ) -> None:
        if silent := [case.slide_id for case in cases if not case.report.strip()]:
            raise InputError(
                f"{len(silent)} cases have no report to learn from, such as '{silent[0]}'. "
                "Add their reports to cases.csv, or move them to the showcase split."
            )
        self._model, self._cohort, self._cases = model, cohort, cases
        self._targets = Targets(model, cases, recipe)
        self._answers = [model.tokenize(case.report) for case in cases]
        self._examples: dict[int, Example] = {}
        self._bags: dict[int, Bag] = {}
        self._maps: dict[int, tuple[np.ndarray, np.ndarray] | None] = {}
        self._held_bytes = 0

    def __len__(self) -> int:
        return len(self._cases)

    def get(self, index: int, augment: np.random.Generator | None = None) -> Example:
        if augment is not None:
            bag = self._bags.get(index) or self._cohort.bag(self._cases[index])
            if index not in self._bags and self._fits(bag.features.nbytes):
                self._bags[index] = bag
            return self._example(index, bag, varied(self._model, bag, augment))
        if index in self._examples:
            return self._examples[index]
        example = self._example(index, self._cohort.bag(self._cases[index]), None)
        if self._fits(example.slide.values.nbytes):
            self._examples[index] = example
        return example

    def _example(self, index: int, bag: Bag, shown: np.ndarray | None) -> Example:
        model, maps = self._model, self._maps_by_patch(index, bag)
        words = self._answers[index], self._cases[index].question
        if shown is None:
            slide = model.slide_input(bag)
        else:
            slide = model.slide_input_as_given(bag.take(shown))
        if maps is None:
            return Example(slide, *words)
        if shown is None:
            tokens = model.token_map(bag)
        else:
            tokens = TokenMap.of_runs(*model.runs(len(shown)), bag, shown)
        return Example(slide, *words, maps[0], tokens.pooled(maps[1]))

    def _maps_by_patch(self, index: int, bag: Bag) -> tuple[np.ndarray, np.ndarray] | None:
        """Slow to make, and a hundredth of the bag's size, so they are always kept."""
        if index not in self._maps:
            self._maps[index] = None
            if targets := self._targets.of(self._cases[index], self._answers[index]):
                rows, heatmaps = zip(*targets, strict=True)
                sampled = map(self._model.token_map(bag).sampled, heatmaps)
                self._maps[index] = np.stack(rows), np.stack(list(sampled))
        return self._maps[index]

    def _fits(self, size: int) -> bool:
        fits = self._held_bytes + size <= MEMORY_BYTES
        self._held_bytes += size * fits
        return fits


def varied(model: ReportModel, bag: Bag, rng: np.random.Generator) -> np.ndarray | None:
    """Most of the bag's rows, ordered as if the slide were turned or mirrored; None if pooled.

    A model then cannot recognise a training slide by which patches share a token. Weights that
    need their own order keep it.
    """
    if model.is_pooled(bag):
        return None
    kept = max(1, round(len(bag) * rng.uniform(LEAST_KEPT_SHARE, 1)))
    rows = np.sort(rng.permutation(len(bag))[:kept])
    if model.needs_own_order or bag.coords is None or len(bag.coords) != len(bag):
        order = model.reading_order(bag)
        return rows if order is None else order[rows]
    turned = bag.coords[rows][:, rng.permutation(2)] * rng.choice([-1, 1], 2)
    return rows[patch_order(turned, model.settings.order or "hilbert")]

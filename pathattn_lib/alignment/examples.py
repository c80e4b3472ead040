"""Cases as the training loop takes them: a slide, an answer, and the readers' map on its tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathattn_lib.cohorts.cohort import Case, Cohort
from pathattn_lib.errors import InputError
from pathattn_lib.models.report_model import ReportModel, SlideInput
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.hilbert import hilbert_order

MEMORY_BYTES = 512 * 2**20
"""What is kept between epochs. Bags beyond it are read again, so a cohort never fills memory."""
LEAST_KEPT_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Example:
    slide: SlideInput
    answer: list[int]
    question: str | None
    human: np.ndarray | None  # [image tokens]; None trains on the text alone


class Examples:
    """The examples of some cases for one model, made when they are first needed.

    Make this after choosing what to train: a model's frozen stages run once per slide, here.
    """

    def __init__(
        self, model: ReportModel, cohort: Cohort, cases: Sequence[Case], *, aligned: bool
    ) -> None:
        if silent := [case.slide_id for case in cases if not case.report.strip()]:
            raise InputError(
                f"{len(silent)} cases have no report to learn from, such as '{silent[0]}'. "
                "Add their reports to cases.csv, or move them to the showcase split."
            )
        self._model, self._cohort, self._cases, self._aligned = model, cohort, cases, aligned
        self._answers = [model.tokenize(case.report) for case in cases]
        self._examples: dict[int, Example] = {}
        self._bags: dict[int, Bag] = {}
        self._held_bytes = 0

    def __len__(self) -> int:
        return len(self._cases)

    def get(self, index: int, augment: np.random.Generator | None = None) -> Example:
        if augment is not None:
            bag = self._bags.get(index) or self._whole_bag(self._cases[index])
            if index not in self._bags and self._fits(bag.features.nbytes):
                self._bags[index] = bag
            return self._example(index, varied(self._model, bag, augment))
        if index in self._examples:
            return self._examples[index]
        example = self._example(index, self._cohort.bag(self._cases[index]))
        if self._fits(example.slide.values.nbytes):
            self._examples[index] = example
        return example

    def _whole_bag(self, case: Case) -> Bag:
        bag = self._cohort.bag(case)
        if self._aligned and case.has_readings and not self._model.is_pooled(bag):
            bag.require_coords()  # before patches are dropped, so that a refusal has true counts
        return bag

    def _example(self, index: int, bag: Bag) -> Example:
        case = self._cases[index]
        saliency = case.saliency() if self._aligned else None
        human = None if saliency is None else self._model.token_map(bag).to_tokens(saliency)
        return Example(self._model.slide_input(bag), self._answers[index], case.question, human)

    def _fits(self, size: int) -> bool:
        fits = self._held_bytes + size <= MEMORY_BYTES
        self._held_bytes += size * fits
        return fits


def varied(model: ReportModel, bag: Bag, rng: np.random.Generator) -> Bag:
    """The bag less some random patches, ordered as if the slide were turned or mirrored.

    Each patch keeps its true position, so maps still fit. A model then cannot recognise a training
    slide by which patches share a token. Weights that need their own order keep it.
    """
    if model.is_pooled(bag):
        return bag
    kept = max(1, round(len(bag) * rng.uniform(LEAST_KEPT_SHARE, 1)))
    bag = model.arranged(bag).take(np.sort(rng.permutation(len(bag))[:kept]))
    if bag.coords is None or model.needs_own_order:
        return bag
    turned = bag.coords[:, rng.permutation(2)] * rng.choice([-1, 1], 2)
    return bag.take(hilbert_order(turned - turned.min(axis=0)))

"""What attention is pulled towards: which words of a report, to which of the readers' maps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pathattn_lib.alignment.recipe import Recipe
from pathattn_lib.cohorts.case import Case
from pathattn_lib.errors import InputError
from pathattn_lib.models.report_model import ReportModel, tokens_within
from pathattn_lib.reports.sentences import finding_sentences
from pathattn_lib.slides.heatmap import Heatmap

Target = tuple[np.ndarray, Heatmap]  # bool [answer tokens], and where they should look


class Targets:
    """The targets of each of `cases` under one recipe."""

    def __init__(self, model: ReportModel, cases: Sequence[Case], recipe: Recipe) -> None:
        self._model, self._recipe = model, recipe
        self._lenders = _lenders(cases, recipe.seed) if recipe.control == "shuffled" else {}

    def of(self, case: Case, answer: list[int]) -> list[Target]:
        """The whole report and the merged map, as in the paper, or else a target per finding.

        A sentence stays free if nobody spoke of its finding. The paper's target is kept where a
        reader was silent or no finding has a map, so that no reading is wasted.
        """
        if self._recipe.loss is None or not case.has_readings:
            return []
        read = self._lenders.get(case, case)
        targets = self._by_finding(read, answer) if self._recipe.loss == "findings" else []
        if not targets or not all(path.labelled for path in read.scanpaths()):
            targets += _seen(np.ones(len(answer), bool), read.saliency())
        if self._recipe.control is None:
            return targets
        rect = (0, 0, *case.frame().size)
        if self._recipe.control == "uniform":
            return [(rows, Heatmap(np.ones((1, 1), np.float32), rect)) for rows, _ in targets]
        return [(rows, replace(seen, rect=rect)) for rows, seen in targets]

    def _by_finding(self, read: Case, answer: list[int]) -> list[Target]:
        text, spans = self._model.detokenize(answer)
        return [
            target
            for finding, sentence in finding_sentences(text).items()
            for target in _seen(tokens_within(spans, sentence), read.saliency(finding))
        ]


def _seen(rows: np.ndarray, heatmap: Heatmap | None) -> list[Target]:
    return [(rows, heatmap)] if heatmap is not None and heatmap.values.any() else []


def _lenders(cases: Sequence[Case], seed: int) -> dict[Case, Case]:
    """Each read case borrows the readings of the next, round a shuffled ring."""
    read = [case for case in cases if case.has_readings]
    if len(read) == 1:
        raise InputError(
            "control='shuffled' swaps maps, and needs two cases with readings or more."
        )
    ring = [read[index] for index in np.random.default_rng([seed, 3]).permutation(len(read))]
    return dict(zip(ring, ring[1:] + ring[:1], strict=True))

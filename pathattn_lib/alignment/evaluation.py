"""The one evaluator: a row of results for each case, and the floor and ceiling of map scores."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from pathattn_lib.alignment.faithfulness import faithfulness
from pathattn_lib.alignment.support import Report, generate_many
from pathattn_lib.cohorts.cohort import Case, Cohort
from pathattn_lib.models.report_model import ReportModel
from pathattn_lib.readings.compare import reader_agreement
from pathattn_lib.scores.maps import map_scores
from pathattn_lib.slides.heatmap import Heatmap
from pathattn_lib.slides.tissue import find_tissue

KEPT_POINTS = 2048  # sets of them, of a few kB each


def evaluate(model: ReportModel, cohort: Cohort, cases: Sequence[Case]) -> pd.DataFrame:
    """Each case's generated `report`, its map's scores and its faithfulness.

    A score is NaN where the case lacks what it needs: a reading, a mask or patch positions.

    >>> evaluate(model, cohort, cohort.split("val"))["nss"].mean()
    """
    reports = generate_many(model, map(cohort.bag, cases), [case.question for case in cases])
    rows = []
    bar = tqdm(reports, "Scoring", len(cases), leave=False, unit="case")
    for case, report in zip(cases, bar, strict=True):
        row: dict[str, Any] = {"report": report.text}
        bag = cohort.bag(case)
        if report.has_support:
            tissue = _tissue(cohort, case)
            row |= _scores_against(case, tissue, report.support)
            row |= _sentence_scores(case, tissue, report)
            if bag.coords is not None and len(bag.coords) == len(bag):  # not pooled already
                row["faithfulness"] = faithfulness(model, bag, report)
        rows.append(row)
    return _table(cases, rows)


def flat_scores(cohort: Cohort, cases: Sequence[Case]) -> pd.DataFrame:
    """The floor: a map that is the same on all tissue."""

    def score(case: Case, tissue: Heatmap) -> dict[str, float]:
        return _scores_against(case, tissue, Heatmap(np.ones_like(tissue.values), tissue.rect))

    return _for_located(cohort, cases, score)


def centre_scores(cohort: Cohort, cases: Sequence[Case]) -> pd.DataFrame:
    """What position alone earns: the map of `centre_prior`, which has seen no pixel's content."""
    return _for_located(
        cohort, cases, lambda case, tissue: _scores_against(case, tissue, centre_prior(tissue))
    )


def centre_prior(tissue: Heatmap) -> Heatmap:
    """A Gaussian with the tissue's own mean and covariance, and a peak of 1."""
    weights, points = tissue.values.ravel(), tissue.centres().astype(float)
    if not weights.any():
        return tissue
    offsets = points - np.average(points, axis=0, weights=weights)
    covariance = (offsets.T * weights) @ offsets / weights.sum()
    squared = (offsets @ np.linalg.pinv(covariance) * offsets).sum(axis=1)
    values = np.exp(-squared / 2).reshape(tissue.values.shape).astype(np.float32)
    return Heatmap(values, tissue.rect).normalised()


def reader_scores(cohort: Cohort, cases: Sequence[Case]) -> pd.DataFrame:
    """The ceiling: each reader against the others, on cases that several have read."""

    def score(case: Case, tissue: Heatmap) -> dict[str, float]:
        if not case.has_readings:
            return {}
        return reader_agreement(case.scanpaths(), case.frame(), tissue).mean().to_dict()

    return _for_located(cohort, cases, score)


def _for_located(
    cohort: Cohort, cases: Sequence[Case], score: Callable[[Case, Heatmap], dict[str, float]]
) -> pd.DataFrame:
    def located(case: Case) -> bool:
        bag = cohort.bag(case)
        return bag.coords is not None and bag.patch_px is not None

    rows = [score(case, _tissue(cohort, case)) if located(case) else {} for case in cases]
    return _table(cases, rows)


def _scores_against(case: Case, tissue: Heatmap, prediction: Heatmap) -> dict[str, float]:
    mask = case.mask()
    return map_scores(
        prediction,
        case.saliency(),
        points=_points(case, case.fingerprint, None),
        mask=None if mask is None else mask.tumour(),
        tissue=tissue,
    )


def _sentence_scores(case: Case, tissue: Heatmap, report: Report) -> dict[str, float]:
    """NSS of each finding's sentence where readers spoke of it, and its lead over the whole map.

    Both are means over the findings that the report states and the readers saw.
    """
    pairs = []
    for finding, sentence in report.findings.items() if len(report.sentences) > 1 else ():
        if len(points := _points(case, case.fingerprint, finding)):
            maps = sentence.support, report.support
            pairs.append([map_scores(one, points=points, tissue=tissue)["nss"] for one in maps])
    own, whole = pd.DataFrame(pairs, columns=["own", "whole"], dtype=float).mean()
    return {"sentence_nss": own, "sentence_lead": own - whole}


@lru_cache(KEPT_POINTS)
def _points(case: Case, version: str, finding: str | None) -> np.ndarray:
    """Every arm asks for the same points. `version` only tells stale ones apart."""
    each = (path.positive(finding)[["x", "y"]].to_numpy() for path in case.scanpaths())
    return np.concatenate([np.empty((0, 2)), *each])


def _tissue(cohort: Cohort, case: Case) -> Heatmap:
    if case.slide_path is not None:
        return find_tissue(case.slide())
    bag = cohort.bag(case)
    assert bag.coords is not None and bag.patch_px is not None
    return Heatmap.from_patches(bag.coords, bag.patch_px, np.ones(len(bag.coords)))


def _table(cases: Sequence[Case], rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, pd.Index([case.slide_id for case in cases], name="slide_id"))

"""How well a map matches readers and masks, by the MIT/Tuebingen saliency benchmark's rules."""

import math

import numpy as np
from numpy.typing import ArrayLike

from pathattn_lib.errors import InputError
from pathattn_lib.slides.heatmap import Heatmap

MAP_METRICS = ("nss", "kl", "auc", "cc", "sim")
_KL_EPSILON = 2.2204e-16
_FLAT = 1e-6  # a range this small beside the peak is float32 rounding from resampling


def map_scores(
    prediction: Heatmap,
    human: Heatmap | None = None,
    *,
    points: ArrayLike | None = None,
    mask: Heatmap | None = None,
    tissue: Heatmap | None = None,
) -> dict[str, float]:
    """NSS at `points`; KL, CC and SIM against `human`; ROC-AUC of `mask`'s inside against outside.

    With `tissue`, only tissue counts, because telling tissue from glass inflates NSS and AUC.
    Without it, the whole of the reference map does. A score is NaN where its reference is absent
    or says nothing: no point in the domain, an empty human map, a mask with no inside or outside.

    >>> map_scores(report.support, human, points=path.points[["x", "y"]], tissue=tissue)["nss"]
    """
    for name, heatmap in {"prediction": prediction, "human": human, "mask": mask}.items():
        if heatmap is not None and not np.isfinite(heatmap.values).all():
            raise InputError(f"The {name} map holds NaN or infinity. Give it finite values.")
    scores = dict.fromkeys(MAP_METRICS, math.nan)
    domain = tissue if tissue is not None else _whole(human or mask or prediction)
    inside = domain.values >= 0.5
    if not inside.any():
        return scores
    resampled = prediction.on(domain)
    predicted = _cells(resampled, inside)
    if points is not None:
        xy = np.asarray(points, dtype=float)
        if xy.size and xy.shape[-1] != 2:
            raise InputError(f"The points have the shape {xy.shape}. Pass one (x, y) in each row.")
        xy = xy.reshape(-1, 2)
        scores["nss"] = _nss(predicted, resampled.at(xy[domain.at(xy) >= 0.5]))
    if human is not None and (seen := _cells(human.on(domain), inside)).any():
        p, q = _density(predicted), _density(seen)
        scores["kl"] = float(q @ np.log(_KL_EPSILON + q / (p + _KL_EPSILON)))
        scores["cc"] = _correlation(predicted, seen)
        scores["sim"] = float(np.minimum(p, q).sum())
    if mask is not None:
        scores["auc"] = _auc(predicted, mask.on(domain).values[inside] >= 0.5)
    return scores


def _whole(heatmap: Heatmap) -> Heatmap:
    return Heatmap(np.ones_like(heatmap.values), heatmap.rect)


def _cells(heatmap: Heatmap, inside: np.ndarray) -> np.ndarray:
    values = heatmap.values[inside].astype(float)
    flat = np.ptp(values) <= _FLAT * np.abs(values).max()
    return np.full_like(values, values[0]) if flat else values


def _density(values: np.ndarray) -> np.ndarray:
    values = values - min(values.min(), 0)
    return values / values.sum() if values.any() else np.full_like(values, 1 / len(values))


def _nss(predicted: np.ndarray, at_points: np.ndarray) -> float:
    if not len(at_points):
        return math.nan
    if not np.ptp(predicted):
        return 0.0
    return float((at_points.mean(dtype=float) - predicted.mean()) / predicted.std())


def _correlation(predicted: np.ndarray, seen: np.ndarray) -> float:
    if not np.ptp(seen):
        return math.nan
    return float(np.corrcoef(predicted, seen)[0, 1]) if np.ptp(predicted) else 0.0


def _auc(predicted: np.ndarray, positive: np.ndarray) -> float:
    if positive.all() or not positive.any():
        return math.nan
    hits, others = np.sort(predicted[positive]), np.sort(predicted[~positive])
    below = np.searchsorted(others, hits, "left") + np.searchsorted(others, hits, "right")
    return float(below.mean() / 2 / len(others))  # so a tie counts half

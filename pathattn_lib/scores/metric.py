"""A score kept as per-case statistics, so that any resample of the cases is one matrix product."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Metric:
    """`combine` turns statistics summed over cases, [..., k], into the score, [...].

    Corpus BLEU keeps n-gram counts and lengths; a mean keeps the value and a 1.
    """

    stats: np.ndarray  # float [cases, k]
    combine: Callable[[np.ndarray], np.ndarray]
    counted: np.ndarray  # bool [cases]; the other cases have no part in the score
    is_share: bool = False

    @property
    def value(self) -> float:
        """The score over the counted cases; NaN if there is none."""
        if not self.counted.any():
            return float("nan")
        return float(self.combine(self.stats[self.counted].sum(axis=0)))

    @classmethod
    def mean(cls, values: ArrayLike) -> Metric:
        """The mean of a value per case. A case whose value is NaN is not counted."""
        column = np.asarray(values, dtype=float)
        counted = ~np.isnan(column)
        return cls(np.column_stack([np.where(counted, column, 0), counted]), _ratio, counted)

    @classmethod
    def share(cls, right: ArrayLike) -> Metric:
        """The share of cases that are right (1, not 0; NaN is not counted).

        Unlike a mean, a share keeps a wide interval when a few cases are all right or all wrong.
        """
        return replace(cls.mean(right), is_share=True)


def _ratio(sums: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return sums[..., 0] / sums[..., 1]

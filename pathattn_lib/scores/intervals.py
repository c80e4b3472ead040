"""95% intervals from resampling patients and seeds together.

Plain percentiles are too narrow with a dozen patients or three seeds, so they are widened by
Student's factor. A share of right answers also gets at least its closed-form interval, because
every resample of eleven right answers is right.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import stdtrit

from pathattn_lib.scores.metric import Metric

_Z = 1.959963984540054


@dataclass(frozen=True, eq=False)
class Sample:
    """One metric of one arm, as statistics summed by patient."""

    metric: Metric  # any one seed's, for its rule
    stats: np.ndarray  # [seeds, patients, k]
    seeds: tuple[int, ...]

    @property
    def by_seed(self) -> np.ndarray:
        return self.metric.combine(self.stats.sum(axis=1))

    @property
    def patients(self) -> int:
        return self.stats.shape[1]

    def resampled(self, draws: int) -> np.ndarray:
        """[seeds, draws]. Samples of the same patients meet the same draws, which pairs them."""
        return self.metric.combine(_counts(self.patients, draws, stream=0) @ self.stats)


def estimate(sample: Sample, draws: int) -> tuple[float, float, float]:
    """The mean over seeds, and its interval."""
    mean, low, high = _bootstrap([(sample.by_seed, sample.resampled(draws))], sample.patients)
    if sample.metric.is_share:
        return mean, *_widest((low, high), _wilson(mean, sample.patients))
    return mean, low, high


def difference(arm: Sample, baseline: Sample, draws: int) -> tuple[float, float, float]:
    """`arm` less `baseline` on the same patients; seeds are paired too where they are the same."""
    ours = (arm.by_seed, arm.resampled(draws))
    theirs = (-baseline.by_seed, -baseline.resampled(draws))
    paired = arm.seeds == baseline.seeds
    terms = [(ours[0] + theirs[0], ours[1] + theirs[1])] if paired else [ours, theirs]
    mean, low, high = _bootstrap(terms, arm.patients)
    if arm.metric.is_share:
        shares = [sample.metric.combine(sample.stats.sum(axis=0)) for sample in (arm, baseline)]
        discordant = max(float(np.abs(shares[0] - shares[1]).mean()), abs(mean))
        return mean, *_widest((low, high), _bonett_price(mean, discordant, arm.patients))
    return mean, low, high


def across_cohorts(seeds: Sequence[Sequence[Sample]], draws: int) -> tuple[float, float, float]:
    """The mean over seeds that each have their own patients: one arm, or an arm and its baseline.

    The seeds are the units, since their spread holds the patients' noise too. Resampling them has
    a closed form, Student's interval, which unlike percentiles keeps its level with three seeds.
    A few can agree by luck, so the interval is at least as wide as the patients' noise alone.
    """
    each = [
        difference(arm, baseline[0], draws) if baseline else estimate(arm, draws)
        for arm, *baseline in seeds
    ]
    values, lows, highs = np.array(each).T
    count, mean = len(values), float(values.mean())
    half = float(stdtrit(count - 1, 0.975) * values.std(ddof=1)) / math.sqrt(count)
    below, above = (float(np.linalg.norm(gaps)) / count for gaps in (values - lows, highs - values))
    return mean, *_widest((mean - half, mean + half), (mean - below, mean + above))


@lru_cache(maxsize=8)
def _counts(items: int, draws: int, stream: int) -> np.ndarray:
    """How often each of `draws` resamples takes each item: [draws, items]."""
    picks = np.random.default_rng(stream).integers(items, size=(draws, items))
    picks += items * np.arange(draws)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(draws, items).astype(float)


def _bootstrap(
    terms: list[tuple[np.ndarray, np.ndarray]], patients: int
) -> tuple[float, float, float]:
    """The sum of terms, each a value per seed and its patient resamples [seeds, draws]."""
    mean = float(sum(by_seed.mean() for by_seed, _ in terms))
    if patients < 2:
        return mean, math.nan, math.nan
    draws = terms[0][1].shape[1]
    joint, by_patient = np.zeros(draws), np.zeros(draws)
    sources = []  # each source of noise: its share of the resamples' variance, and its size
    for stream, (by_seed, resampled) in enumerate(terms, start=1):
        seeds = len(by_seed)
        joint += (_counts(seeds, draws, stream) * resampled.T).sum(axis=1) / seeds
        by_patient += resampled.mean(axis=0)
        if seeds > 1:
            sources.append((by_seed.var() / seeds, seeds))
    sources.append((np.nanvar(by_patient), patients))
    low, high = mean + (np.nanpercentile(joint, [2.5, 97.5]) - mean) * _student(sources)
    return mean, min(low, mean), max(high, mean)


def _student(sources: list[tuple[float, int]]) -> float:
    """How much too narrow the percentiles are, with Welch and Satterthwaite's freedom."""
    variance, size = np.array(sources).T
    if variance.sum() < 1e-30:
        return 1.0
    unbiased = variance * size / (size - 1)
    freedom = unbiased.sum() ** 2 / (unbiased**2 / (size - 1)).sum()
    return float(stdtrit(freedom, 0.975) / _Z * math.sqrt(unbiased.sum() / variance.sum()))


def _wilson(share: float, n: int) -> tuple[float, float]:
    centre = n * share + _Z**2 / 2
    half = _Z * math.sqrt(n * share * (1 - share) + _Z**2 / 4)
    return (centre - half) / (n + _Z**2), (centre + half) / (n + _Z**2)


def _bonett_price(gap: float, discordant: float, n: int) -> tuple[float, float]:
    """The interval of two paired shares' gap, after adding a patient in favour of each."""
    gap, discordant = n * gap / (n + 2), (n * discordant + 2) / (n + 2)
    half = _Z * math.sqrt((discordant - gap**2) / (n + 2))
    return gap - half, gap + half


def _widest(first: tuple[float, float], second: tuple[float, float]) -> tuple[float, float]:
    return float(np.fmin(first[0], second[0])), float(np.fmax(first[1], second[1]))

"""Intervals over seeds that each have patients of their own."""

import numpy as np
import pytest
from scipy import stats

import pathattn_lib as pa


def runs(arm, values, metric=pa.Metric.mean):
    return [
        pa.ArmScores(arm, seed, [f"{seed}/{i}" for i in range(len(row))], {"x": metric(row)})
        for seed, row in enumerate(values)
    ]


def test_seeds_that_disagree_give_students_interval():
    means = np.array([0.2, 0.9, 0.5, 0.4, 0.7])
    values = means[:, None] + np.tile([-0.01, 0.01], 50)
    row = pa.score_table(runs("a", values)).frame.iloc[0]
    expected = stats.t.interval(0.95, 4, means.mean(), stats.sem(means))
    assert (row["mean"], row["n"], row["seeds"]) == (pytest.approx(0.54), 500, 5)
    assert (row["low"], row["high"]) == pytest.approx(expected)


def test_seeds_that_agree_by_luck_keep_the_patients_noise():
    right = np.tile(np.arange(100) < 50, (4, 1))
    row = pa.score_table(runs("a", right, pa.Metric.share)).frame.iloc[0]
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 400), abs=0.01)


@pytest.mark.parametrize("seeds", [3, 5])
def test_a_paired_interval_covers_the_true_gain(seeds):
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        base = rng.normal(size=(seeds, 1)) + rng.normal(size=(seeds, 20))
        gain = 0.3 + rng.normal(0, 0.2, (seeds, 1)) + rng.normal(0, 0.3, (seeds, 20))
        table = pa.score_table(runs("a", base + gain) + runs("b", base), draws=200)
        row = table.compare("a", "b").frame.iloc[0]
        covered.append(row["low"] < 0.3 < row["high"])
    assert 0.9 <= np.mean(covered) < 1

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats
from sklearn.metrics import roc_auc_score

import pathattn_lib as pa


def grid(values, cell_px=100):
    rows, columns = np.shape(values)
    return pa.Heatmap(values, (0, 0, columns * cell_px, rows * cell_px))


P, Q = grid([[0, 1, 2], [3, 4, 10]]), grid([[1, 0, 0], [2, 2, 5]])
POINTS = [(250, 150), (50, 150)]


def test_the_values_that_pysaliency_gives():
    scores = pa.map_scores(P, Q, points=POINTS)
    expected = {"nss": 0.9746794345, "cc": 0.9255701821, "sim": 0.85, "kl": 3.4316453180}
    assert scores == pytest.approx(expected | {"auc": math.nan}, abs=1e-9, nan_ok=True)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(arrays(int, (3, 4, 5), elements=st.integers(1, 4)))
def test_scikit_learn_and_scipy_agree_on_maps_full_of_ties(maps):
    predicted, human, mask = maps[0], maps[1], maps[2] > 2
    mask[0, :2], predicted[0, :2], human[0, :2] = (True, False), (1, 2), (2, 1)
    scores = pa.map_scores(grid(predicted), grid(human), mask=grid(mask))
    predicted, human = predicted.ravel(), human.ravel()
    assert scores["auc"] == pytest.approx(roc_auc_score(mask.ravel(), predicted), abs=1e-12)
    assert scores["cc"] == pytest.approx(stats.pearsonr(predicted, human).statistic, abs=1e-12)
    assert scores["kl"] == pytest.approx(stats.entropy(human, predicted), abs=1e-12)


def test_repeated_points_count_and_points_off_the_map_do_not():
    standard = stats.zscore(P.values.astype(float), axis=None)
    found = pa.map_scores(P, points=[*POINTS, POINTS[0], (-5, 0), (900, 0)])["nss"]
    assert found == pytest.approx((2 * standard[1, 2] + standard[1, 0]) / 3)


def test_telling_tissue_from_glass_earns_nothing_on_tissue():
    tissue = grid(np.pad(np.ones((2, 3)), ((0, 6), (0, 5))))
    mask = grid(np.pad([[1, 0, 0]], ((0, 7), (0, 5))))
    whole = pa.map_scores(tissue, points=POINTS, mask=mask)
    assert whole["nss"] > 3 and whole["auc"] > 0.95
    floor = pa.map_scores(tissue, Q, points=POINTS, mask=mask, tissue=tissue)
    assert (floor["nss"], floor["cc"], floor["auc"]) == (0, 0, 0.5)
    assert floor["kl"] == pytest.approx(stats.entropy(Q.values.ravel(), np.ones(6)))


def test_the_grid_of_a_map_does_not_matter():
    finer = grid(np.kron(P.values + 1, np.ones((5, 5))), cell_px=20)
    mask = grid([[0, 0, 1], [0, 1, 0]])
    expected = pa.map_scores(grid(P.values + 1), Q, points=POINTS, mask=mask)
    for tissue in (None, grid(np.ones((8, 12)), cell_px=25)):
        found = pa.map_scores(finer, Q, points=POINTS, mask=mask, tissue=tissue)
        assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("level", [0, 0.3])
def test_a_constant_map_on_an_unrelated_grid_is_the_floor(level):
    flat = pa.Heatmap(np.full((7, 11), level), Q.rect)
    scores = pa.map_scores(flat, Q, points=POINTS, mask=grid([[0, 0, 1], [0, 1, 0]]))
    assert (scores["nss"], scores["cc"], scores["auc"]) == (0, 0, 0.5)
    assert scores["sim"] == pytest.approx(0.6)


def test_references_that_say_nothing_give_nan():
    empty = grid(np.zeros((2, 3)))
    for scores in (
        pa.map_scores(P, empty, points=[], mask=empty),
        pa.map_scores(P, Q, points=POINTS, tissue=empty),
    ):
        assert np.isnan(list(scores.values())).all()


def test_points_with_a_third_column_are_refused():
    with pytest.raises(pa.InputError, match=r"\(2, 3\)"):
        pa.map_scores(P, points=[(250, 150, 20), (50, 150, 20)])


def test_a_map_with_nan_is_refused():
    with pytest.raises(pa.InputError, match="prediction map holds NaN"):
        pa.map_scores(grid([[np.nan, 1]]), Q)

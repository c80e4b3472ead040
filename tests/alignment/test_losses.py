import math

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

import pathattn_lib as pa
from pathattn_lib.alignment.losses import KINDS, usable

RANDOM = np.random.default_rng(0)
ATTENTION, HUMAN = RANDOM.random((3, 9)) / 20, RANDOM.random((3, 9)) * 7


def loss(attention, human, kind, mask=None):
    return float(pa.alignment_loss(torch.tensor(attention), human, kind, mask))


def test_a_case_worked_by_hand():
    assert loss([[0.1, 0.3]], [[5.0, 0.0]], "normalised") == pytest.approx(math.log(4))
    p = math.e / (1 + math.e)
    expected = p * math.log(2 * p) + (1 - p) * math.log(2 * (1 - p))
    assert loss([[0.2, 0.2]], [[5.0, 0.0]], "paper") == pytest.approx(expected, abs=1e-6)


def test_both_kinds_equal_scipy():
    peak = HUMAN / HUMAN.max(axis=1, keepdims=True)
    printed = entropy(softmax(peak, axis=1), softmax(ATTENTION, axis=1), axis=1).mean()
    assert loss(ATTENTION, HUMAN, "paper") == pytest.approx(printed)
    normalised = entropy(HUMAN, ATTENTION, axis=1).mean()
    assert loss(ATTENTION, HUMAN, "normalised") == pytest.approx(normalised)


@pytest.mark.parametrize("kind", KINDS)
def test_padding_has_no_part(kind):
    lengths = [9, 4, 2]
    mask = np.arange(9) < np.array(lengths)[:, None]
    alone = [loss(ATTENTION[i, :n], HUMAN[i, :n], kind) for i, n in enumerate(lengths)]
    assert loss(ATTENTION, np.where(mask, HUMAN, np.nan), kind, mask) == pytest.approx(
        np.mean(alone)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_layers_get_a_loss_each(kind):
    layers = np.stack([ATTENTION, ATTENTION[::-1]])
    each = [loss(layer, HUMAN, kind) for layer in layers]
    assert loss(layers, HUMAN, kind) == pytest.approx(np.mean(each))


@pytest.mark.parametrize("kind", KINDS)
def test_one_region_and_empty_maps_teach_nothing_and_give_no_nan(kind):
    human = torch.tensor([[1.0, 2, 3], [4, 0, 0], [0, 0, 0], [1, 1, 1]])
    mask = torch.arange(3) < torch.tensor([[3], [1], [3], [0]])
    assert usable(human, mask).tolist() == [True, False, False, False]
    attention = torch.tensor([[0.3, 0.2, 0.1], [1, 0, 0], [0, 0, 0], [0, 0, 0]], requires_grad=True)

    value = pa.alignment_loss(attention, human, kind, mask)
    value.backward()
    assert value.item() == pytest.approx(loss([0.3, 0.2, 0.1], human[0], kind))
    assert attention.grad[0, 0] > 0 > attention.grad[0, 2] and not attention.grad[1:].any()

    nothing = pa.alignment_loss(attention[1:], human[1:], kind, mask[1:])
    nothing.backward()
    assert nothing.item() == 0 and attention.grad.isfinite().all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row", [[0.0, 0.0], [1e-38, 0.0], [1.0, 0.0]])
def test_attention_that_underflows_stays_finite(kind, row):
    attention = torch.tensor([row], requires_grad=True)
    value = pa.alignment_loss(attention, [[1, 1]], kind)
    value.backward()
    assert value.isfinite() and attention.grad.isfinite().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"human": HUMAN[:, :8], "kind": "paper"}, r"\[3, 9\].*\[3, 8\]"),
        ({"human": -HUMAN, "kind": "paper"}, "negative"),
        ({"human": HUMAN, "kind": "kl"}, "normalised"),
        ({"human": HUMAN, "kind": "paper", "mask": np.ones((3, 2))}, "mask is"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pa.InputError, match=message):
        loss(ATTENTION, **options)

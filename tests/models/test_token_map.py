import numpy as np
import pytest
import torch

from pathattn_lib.errors import InputError
from pathattn_lib.models.token_map import TokenMap
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.heatmap import Heatmap


def test_a_token_takes_its_patches_mean_and_shares_its_attention(make_bag):
    tokens = TokenMap.of_runs(np.array([0, 2]), np.array([3, 4]), make_bag(4))
    human = Heatmap(np.array([[1, 2, 6, 0]], np.float32), (0, 0, 1024, 256))
    assert tokens.to_tokens(human).tolist() == [3, 3]
    attention = torch.tensor([0.6, 0.4], requires_grad=True)
    assert tokens.to_patches(attention) == pytest.approx([0.2, 0.2, 0.4, 0.2])
    with pytest.raises(InputError, match=r"\(3,\).*2 image tokens"):
        tokens.to_heatmap([1, 2, 3])


def test_the_peak_lies_on_the_attended_patch_off_any_lattice():
    coords = np.array([[0, 0], [128, 0], [5003, 2117], [9000, 300]])
    bag = Bag(np.ones((4, 1)), coords, 256, slide_size=(10_000, 7_000))
    heatmap = TokenMap.of_runs(np.arange(4), np.arange(1, 5), bag).to_heatmap([0, 0, 1, 0])
    assert heatmap.values.max() == 1
    assert np.abs(heatmap.centres()[heatmap.values.argmax()] - (coords[2] + 128)).max() <= 128


def test_a_last_region_of_one_patch_is_no_hot_spot(make_bag):
    bag = make_bag(191)
    tokens = TokenMap.of_runs(np.array([0, 95, 190]), np.array([95, 190, 191]), bag)
    values = tokens.to_heatmap([0.6, 0.2, 0.2]).at(bag.centres())
    assert values.argmax() < 95 and values[190] < 0.4

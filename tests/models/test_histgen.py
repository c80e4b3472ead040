from dataclasses import replace

import numpy as np
import pytest
import torch

from pathattn_lib.models import attention
from pathattn_lib.models.dropout import Dropout
from pathattn_lib.models.histgen.model import HistGen
from pathattn_lib.models.histgen.official_vocabularies import MedicalVocabulary
from pathattn_lib.models.histgen.settings import SMALL, HistGenSettings
from pathattn_lib.models.histgen.vocabulary import ReportVocabulary
from pathattn_lib.models.search import search
from pathattn_lib.slides.bag import Bag


def test_our_tokenizer_keeps_a_gleason_pair_whole():
    words = ReportVocabulary.split("Gleason (3 + 4=7); 1.5 cm,\r\n\n well-formed 4+3.")
    assert "|".join(words) == "Gleason|(|3+4|=|7|)|;|1.5|cm|,|\n|well-formed|4+3|."


def test_adapters_touch_only_the_decoder_so_slides_are_encoded_once(reports, adapt, make_bag):
    model = HistGen.untrained(reports, 12)
    assert not model.slide_input(make_bag(9)).encoded
    trained = [name for name, weight in adapt(model).named_parameters() if weight.requires_grad]
    assert len(trained) == 2 * 10 * 2 and all(name.startswith("decoder.") for name in trained)
    assert model.slide_input(make_bag(9)).values.shape == (3, 128)


def test_official_weights_read_hilbert_bags_piece_by_piece_and_column_by_column(reports):
    lower = [(x, y) for x in (5, 6) for y in (6, 7, 8)]
    upper = [(x, y) for x in range(3) for y in range(3)]
    coords = np.array(lower + upper) * 256
    official = Bag(np.arange(15)[:, None] * np.ones(12), coords, 256)
    model = HistGen.untrained(reports, 12, official_order=True)
    ours, imported = official.ordered("hilbert"), official.ordered("raster")
    assert model.slide_input(ours).values[:, 0].tolist() == list(range(15))
    assert np.array_equal(model.slide_input(imported).values, imported.features)
    assert np.array_equal(model.slide_input(replace(ours, coords=None)).values, ours.features)
    second_region = model.token_map(ours).to_patches([0, 1, 0, 0]) > 0
    assert sorted(ours.features[second_region, 0]) == [4, 5, 6, 7]
    assert np.array_equal(HistGen.untrained(reports, 12).slide_input(ours).values, ours.features)


@pytest.mark.parametrize(("from_zero", "start"), [(False, 1), (True, 0)])
def test_where_a_search_starts_with_the_medical_tokenizer(make_bag, from_zero, start):
    torch.manual_seed(0)
    vocabulary = MedicalVocabulary.from_reports([], 1)
    settings = HistGenSettings(12, 807, **SMALL, max_tokens=5, search_from_zero=from_zero)
    model = HistGen(settings, vocabulary).eval()
    ids = model.write([model.slide_input(make_bag(9))], beams=1)[0]
    assert model.log_probs(make_bag(9).features, [start, *ids]).argmax(1).tolist() == ids


def test_a_beam_overtakes_the_greedy_choice():
    # Id 0 ends. After 1 (0.6) nothing is likely; after 2 (0.4) the end is.
    table = torch.tensor([[0.0, 0.6, 0.4], [0.4, 0.3, 0.3], [0.9, 0.05, 0.05]]).log()
    for beams, expected in ((1, [1, 0]), (2, [2, 0])):
        found = search(table[:1], lambda _, ids: table[ids], end_id=0, max_tokens=9, beams=beams)
        assert found == [expected]


def test_dropout_has_its_rate_its_mean_and_its_gradient():
    torch.manual_seed(0)
    x = torch.ones(100_001, requires_grad=True)
    dropped = Dropout(0.1)(x)
    dropped.sum().backward()
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.005)
    assert dropped.detach().mean() == pytest.approx(1, abs=0.005)
    assert torch.equal(x.grad, dropped)
    assert torch.equal(Dropout(0.1).eval()(x), x)


@pytest.mark.parametrize("most_kept", [0, 10**6])
def test_attention_by_hand_equals_fused_attention(monkeypatch, most_kept):
    monkeypatch.setattr(attention, "_MOST_KEPT", most_kept)
    inputs = torch.randn(3, 2, 4, 5, 8, requires_grad=True)
    mask = torch.tensor([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]]).bool()[:, None, None]
    results = []
    for rate in (0, 1e-9):  # too small to drop anything
        output = attention.FusedAttention(dropout=rate)(*inputs, mask)
        results.append((output, torch.autograd.grad(output.square().sum(), inputs)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)

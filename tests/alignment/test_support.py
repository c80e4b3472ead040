from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import pathattn_lib as pa
from pathattn_lib.alignment.support import Report, generate_many
from pathattn_lib.models.report_model import Forced
from tests.alignment.small_runs import small_model


@pytest.fixture(scope="module")
def writer(practice, tmp_path_factory):
    settings = {"lora_rank": None, "epochs": 30, "learning_rate": 3e-3, "select": None}
    folder = tmp_path_factory.mktemp("runs")
    return pa.fine_tune(small_model(practice), practice, folder=folder, **settings).model


@pytest.fixture(scope="module")
def bag(practice):
    return practice.bag(practice.split("val")[0])


def test_support_is_the_attention_of_each_step_of_the_returned_report(practice, bag):
    model = small_model(practice, "wsi_llava").cpu()
    model.settings = replace(model.settings, max_tokens=3)
    report = pa.generate(model, bag, beams=3)
    assert report.attention.shape == (len(report.ids), 8)

    language, last_rows = model.language_model, []
    language.set_attn_implementation("eager")
    layer = language.model.layers[-1].self_attn
    layer.register_forward_hook(lambda _, __, out: last_rows.append(out[1][0, :, -1].mean(0)))
    for step in range(len(report.ids)):  # the last row of a growing prefix, as generation has it
        forced = model([model.slide_input(bag)], [report.ids[: step + 1]])
        expected = last_rows[-1][forced.image_columns[0]].detach().cpu()
        np.testing.assert_allclose(report.attention[step], expected, atol=1e-5)


def test_a_batch_gives_what_single_slides_do(writer, practice):
    bags = [practice.bag(case) for case in practice.split("val")]
    for bag, together in zip(bags, generate_many(writer, bags), strict=True):
        alone = pa.generate(writer, bag)
        assert together.text == alone.text
        np.testing.assert_allclose(together.support.values, alone.support.values, atol=1e-4)


def test_sentences_divide_the_report_and_its_rows(writer, bag):
    report = pa.generate(writer, bag)
    assert len(report.sentences) > 1
    assert " ".join(sentence.text for sentence in report.sentences) == report.text
    rows = np.concatenate([sentence.attention for sentence in report.sentences])
    np.testing.assert_array_equal(rows, report.attention[:-1])  # all but the end token's
    assert report.sentences[0].support.values.max() == pytest.approx(1)


def test_a_bag_without_positions_gives_a_report_and_no_map(writer, bag):
    report = pa.generate(writer, replace(bag, coords=bag.coords[:5]))
    assert report.text == pa.generate(writer, bag).text
    with pytest.raises(pa.InputError, match=f"{len(bag)} feature vectors and 5 coordinates"):
        _ = report.support


class Counter:
    """A model whose log-likelihood per token is the number of marked patches that it sees."""

    def token_map(self, bag):
        return pa.TokenMap.of_runs(np.arange(len(bag)), np.arange(len(bag)) + 1, bag)

    def reading_order(self, bag):
        return None

    def is_pooled(self, bag):
        return False

    def place(self):
        return self

    def inference(self):
        return torch.no_grad()

    def slide_input_as_given(self, bag):
        return float(bag.features.sum())

    def __call__(self, slides, answers, questions):
        return Forced(torch.tensor(slides)[:, None].expand(-1, 2), None, None)


@pytest.mark.parametrize(("attended", "expected"), [([0, 1], 2 - 0.4), ([8, 9], 0 - 0.4)])
def test_faithfulness_of_a_model_with_known_evidence(attended, expected):
    bag = pa.Bag(np.arange(10)[:, None] < 2, np.c_[np.arange(10), np.zeros(10)], 1)
    attention = np.isin(np.arange(10), attended)[None].astype(float)
    report = Report("", attention, None, [1, 2], None, (), {})
    assert pa.faithfulness(Counter(), bag, report, draws=2000) == pytest.approx(expected, abs=0.04)


def test_a_real_biopsy_from_pixels_to_roc_auc(writer, real_data):
    slide = pa.open_slide(real_data / "slides" / "panda_biopsy.tiff")
    report = pa.generate(writer, pa.encode(slide, patch_um=256, out_px=56))
    assert pa.extract_findings(report.text).gleason is not None

    tissue = pa.find_tissue(slide)
    on_tissue, support = tissue.values > 0.5, report.support.on(tissue).values
    assert support[on_tissue].mean() > support[~on_tissue].mean()
    tumour = pa.load_mask(real_data / "annotations" / "panda_biopsy_mask.tiff", slide).tumour()
    expected = roc_auc_score(tumour.on(tissue).values[on_tissue] >= 0.5, support[on_tissue])
    auc = pa.map_scores(report.support, mask=tumour, tissue=tissue)["auc"]
    assert auc == pytest.approx(expected, abs=1e-9)

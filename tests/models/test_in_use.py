"""What generating, scoring and loading do to a model and to the process around it."""

import logging
import socket
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoConfig, MistralConfig, MistralForCausalLM

import pathattn_lib as pa
from pathattn_lib.alignment.examples import varied
from pathattn_lib.alignment.support import generate_many
from tests.models.test_wsi_llava import PUBLISHED, write_layout


def assert_attention_is_that_of_a_plain_pass(model, bags, questions):
    reports = generate_many(model, bags, questions, beams=2)
    for bag, question, report in zip(bags, questions, reports, strict=True):
        with torch.no_grad(), pa.AttentionTap(model) as tap:
            forced = model([model.slide_input(bag)], [report.ids], [question])
        expected = tap.attention(forced.answer_rows, forced.image_columns, per_row=True)
        np.testing.assert_allclose(report.attention, expected[0].cpu(), atol=1e-5)


def test_support_in_a_batch_of_unequal_prompts(model, make_bag):
    questions = ["Grade?", "Which margin does the tumour reach, if any?"]
    assert_attention_is_that_of_a_plain_pass(model, [make_bag(9), make_bag(30)], questions)


def test_support_with_a_window_shorter_than_the_prompt(llama_folder, make_bag):
    llama = pa.WsiLlava.from_pretrained(llama_folder, feature_width=12, image_tokens=8)
    shape = AutoConfig.from_pretrained(llama_folder).to_diff_dict()
    del shape["model_type"]
    windowed = MistralForCausalLM(MistralConfig(**shape, sliding_window=24))
    model = pa.WsiLlava(windowed, llama.tokenizer, replace(llama.settings, max_tokens=6)).eval()
    assert_attention_is_that_of_a_plain_pass(model, [make_bag(9)] * 2, ["Why?", "Which?"])


def test_a_model_in_training_is_scored_without_dropout_and_goes_on_training(model, make_bag):
    bag = make_bag(20)
    report = pa.generate(model, bag)
    expected = pa.faithfulness(model, bag, report)
    assert pa.generate(model.train(), bag).ids == report.ids
    assert pa.faithfulness(model, bag, report) == pytest.approx(expected, abs=1e-6)
    assert all(module.training for module in model.modules())
    model([model.slide_input(bag)], [report.ids]).log_probs.sum().backward()
    assert any(weight.grad is not None and weight.grad.any() for weight in model.parameters())


def test_a_model_cast_to_bf16_writes(model, make_bag):
    report = pa.generate(model.bfloat16(), make_bag(20))
    assert report.support.values.max() == pytest.approx(1)


def test_a_report_does_not_keep_its_model(reports, make_bag):
    model = pa.HistGen.untrained(reports, 12)
    report, alive = pa.generate(model, make_bag(20)), weakref.ref(model)
    del model
    assert alive() is None and report.support.values.any()


def test_new_weights_follow_from_their_seed_alone(reports, llama_folder):
    for make in (
        lambda **seed: pa.HistGen.untrained(reports, 12, **seed),
        lambda **seed: pa.WsiLlava.from_pretrained(llama_folder, **seed),
    ):
        assert make().fingerprint() == make().fingerprint() != make(seed=1).fingerprint()


def test_official_wsi_llava_gets_pooled_bags_whole_and_others_in_order(
    llama_folder, tmp_path, make_bag
):
    write_layout("projector", tmp_path / "official", llama_folder)
    model, rng = pa.WsiLlava.from_pretrained(tmp_path / "official"), np.random.default_rng(0)
    assert varied(model, PUBLISHED, rng) is None
    x, y = make_bag(40).coords[varied(model, make_bag(40), rng)].T
    assert np.lexsort((x, y)).tolist() == list(range(len(x)))
    with pytest.raises(pa.InputError, match="pooled"):
        pa.faithfulness(model, PUBLISHED)


def test_a_model_on_disk_loads_quietly_and_without_a_network(monkeypatch, capfd, caplog):
    pa.WsiLlava.from_pretrained(layers=1)
    capfd.readouterr()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("used the network"))
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    pa.WsiLlava.from_pretrained(layers=1)
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")

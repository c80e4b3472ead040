"""What every report model promises."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from pathattn_lib.errors import InputError
from pathattn_lib.models.histgen.model import HistGen
from pathattn_lib.models.saved import load_model
from pathattn_lib.models.wsi_llava.model import WsiLlava
from pathattn_lib.slides.bag import Bag

QUESTIONS = [None, "What is the Gleason score of this slide?", "Why?"]


@pytest.fixture
def batch(make_bag, reports):
    def build(model):
        slides = [model.slide_input(make_bag(patches)) for patches in (1, 23, 12)]
        return slides, [model.tokenize(report) for report in reports], QUESTIONS

    return build


def gradients(model, inputs):
    torch.manual_seed(1)
    model.zero_grad()
    model(*inputs).log_probs.sum().backward()
    return [weight.grad for weight in model.parameters() if weight.requires_grad]


def test_a_batch_equals_its_samples_alone(model, batch):
    slides, answers, questions = batch(model)
    together = model(slides, answers, questions)
    written = {beams: model.write(slides, questions, beams=beams) for beams in (1, 3)}
    assert not together.log_probs[~together.answer_rows].any()
    for row, (slide, answer, question) in enumerate(zip(slides, answers, questions, strict=True)):
        alone = model([slide], [answer], [question])
        found = together.log_probs[row, together.answer_rows[row]]
        assert len(found) == len(answer)
        torch.testing.assert_close(found, alone.log_probs[alone.answer_rows], atol=1e-4, rtol=0)
        for beams, ids in written.items():
            assert model.write([slide], [question], beams=beams) == [ids[row]]


def test_it_learns_to_write_each_slides_report(model, batch, reports):
    slides, answers, _ = batch(model)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(60):
        optimiser.zero_grad()
        (-model(slides, answers).log_probs.sum()).backward()
        optimiser.step()
    assert [model.detokenize(ids)[0] for ids in model.write(slides)] == reports


def test_spans_cover_the_text_in_order(model, reports):
    ids = model.tokenize(reports[0])
    text, spans = model.detokenize(ids)
    assert text == reports[0] and len(spans) == len(ids)
    assert "".join(text[a:b].strip() for a, b in spans) == "".join(text.split())
    assert spans[-1] == (len(text), len(text))


@pytest.mark.parametrize("adapted", [False, True])
def test_checkpointing_keeps_every_gradient(model, batch, adapt, adapted):
    model = (adapt(model) if adapted else model).train()
    inputs = batch(model)
    expected = gradients(model, inputs)
    assert all(gradient is not None for gradient in expected)  # as DDP requires
    model.set_gradient_checkpointing(True)
    torch.testing.assert_close(gradients(model, inputs), expected)


def test_bfloat16_autocast(model, batch):
    inputs = batch(model)
    expected = model(*inputs).log_probs
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(model(*inputs).log_probs, expected, atol=0.3, rtol=0)
        assert len(model.write(inputs[0])) == 3
        loss = model.train()(*inputs).log_probs.sum()
    loss.backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_merging_adapters_keeps_the_function(model, batch, adapt):
    names, before = list(model.state_dict()), model.fingerprint()
    expected = adapt(model)(*batch(model)).log_probs
    adapted = model.fingerprint()
    model.merge_adapters()
    assert list(model.state_dict()) == names
    assert model.fingerprint() == adapted != before
    torch.testing.assert_close(model(*batch(model)).log_probs, expected, atol=1e-4, rtol=0)


def test_standardising_undoes_a_shift_and_scale(model, make_bag):
    features = make_bag(30).features
    features[:, 0] = 5  # a constant column must not be divided by zero

    def scores(rows):
        return model.standardise(rows)([model.slide_input(Bag(rows))], [[5, 6]]).log_probs

    expected, before = scores(features), model.fingerprint()
    torch.testing.assert_close(scores(features * 20 + 3), expected, atol=1e-4, rtol=0)
    assert model.fingerprint() != before


def test_unusable_features_are_refused(model, make_bag):
    with pytest.raises(InputError, match="1536 wide.*takes 12"):
        model.slide_input(make_bag(4, 1536))
    with pytest.raises(InputError, match="NaN"):
        model.slide_input(Bag(np.full((4, 12), np.nan)))


@pytest.mark.parametrize(("coords", "count"), [(None, 0), (np.zeros((7, 2)), 7)])
def test_without_fitting_coordinates_it_writes_but_gives_no_map(model, make_bag, coords, count):
    bag = Bag(make_bag(8).features, coords, 256)
    assert model.write([model.slide_input(bag)]) == model.write([model.slide_input(make_bag(8))])
    with pytest.raises(InputError, match=f"8 feature vectors and {count} coordinates"):
        model.token_map(bag)


def test_saving_overwrites_nothing_and_loading_checks_the_version(model, tmp_path):
    model.save(tmp_path)
    with pytest.raises(InputError, match="new folder"):
        model.save(tmp_path)
    assert load_model(tmp_path).fingerprint() == model.fingerprint()
    (tmp_path / "model.json").write_text('{"version": 2}', encoding="utf-8")
    with pytest.raises(InputError, match="version 2"):
        load_model(tmp_path)


RELOAD = """
import json, sys, numpy as np
from pathattn_lib.models.saved import load_model
from pathattn_lib.slides.bag import Bag
for model in map(load_model, sys.argv[1:]):
    ids = model.write([model.slide_input(Bag(np.eye(12)))])[0]
    print(json.dumps([model.detokenize(ids)[0], model.fingerprint()]))
"""


def test_adapted_models_reload_in_a_new_process(reports, llama_folder, adapt, make_bag, tmp_path):
    torch.manual_seed(0)
    llava = WsiLlava.from_pretrained(llama_folder, feature_width=12, image_tokens=8, layers=1)
    expected, folders = [], []
    for model in (HistGen.untrained(reports, 12), llava.limit_vocabulary(reports)):
        adapt(model).standardise(make_bag(9).features)
        folders.append(model.save(tmp_path / f"modèle {model.protocol}"))
        ids = model.write([model.slide_input(Bag(np.eye(12)))])[0]
        expected.append([model.detokenize(ids)[0], model.fingerprint()])
    output = subprocess.check_output([sys.executable, "-c", RELOAD, *folders])
    assert [json.loads(line) for line in output.splitlines()] == expected

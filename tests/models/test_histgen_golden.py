"""Outputs of the official HistGen code, with small random weights."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from pathattn_lib.errors import InputError
from pathattn_lib.models.histgen.model import HistGen
from pathattn_lib.models.histgen.official_vocabularies import (
    ALWAYS_INCLUDED,
    MedicalVocabulary,
    WordVocabulary,
)
from pathattn_lib.slides.bag import Bag

CASES = ["small", "exact", "ragged", "nominal", "lone"]
OPTIONS = {"heads": 4, "top_k": 5, "prototypes": 34, "max_tokens": 16}


@pytest.fixture(scope="module")
def folder(real_data):
    return real_data / "histgen_golden"


@pytest.fixture(scope="module")
def golden(folder):
    return load_file(folder / "inputs.safetensors") | load_file(folder / "expected.safetensors")


@pytest.fixture
def model(folder):
    return HistGen.from_official(folder / "state_dict.safetensors", **OPTIONS)


@pytest.fixture
def state(folder):
    return load_file(folder / "state_dict.safetensors")


def slides(model, golden):
    return [model.slide_input(Bag(golden[f"{case}.features"].numpy())) for case in CASES]


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("case", CASES)
def test_log_probs_and_cross_attention(model, golden, case):
    seen = []
    for module in model.modules():
        if getattr(module, "cross", False):
            module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[:2]))
    found = model.log_probs(golden[f"{case}.features"], golden[f"{case}.target_ids"])
    assert_close(found, golden[f"{case}.log_probs"])
    attention = torch.cat([(query @ key.mT / 8**0.5).softmax(-1) for query, key in seen])
    assert_close(attention, golden[f"{case}.cross_attn_all"])


def test_a_frozen_encoder_gives_the_region_tokens(model, golden):
    model.requires_grad_(False).train()
    for case, slide in zip(CASES, slides(model, golden), strict=True):
        assert_close(slide.values, golden[f"{case}.region_tokens"])
    assert model.encoder.training


@pytest.mark.parametrize("frozen", [False, True])
def test_one_batch_of_unequal_bags_gives_each_official_loss(model, golden, frozen):
    model.requires_grad_(not frozen)
    answers = [golden[f"{c}.target_ids"][golden[f"{c}.target_mask"] > 0][1:] for c in CASES]
    forced = model(slides(model, golden), [answer.tolist() for answer in answers])
    losses = -forced.log_probs.sum(1) / forced.answer_rows.sum(1)
    assert_close(losses, torch.stack([golden[f"{case}.loss"] for case in CASES]))
    assert forced.image_columns.sum(1).tolist() == [1, 3, 12, 3, 5]


@pytest.mark.parametrize(
    ("name", "beams", "trigrams"),
    [("greedy", 1, False), ("greedy_trigram", 1, True), ("beam3", None, True)],
)
def test_batched_search_gives_the_official_ids(folder, golden, name, beams, trigrams):
    path = folder / "state_dict.safetensors"
    model = HistGen.from_official(path, **OPTIONS, penalise_trigrams=trigrams)
    for case, ids in zip(CASES, model.write(slides(model, golden), beams=beams), strict=True):
        assert ids + [0] * (16 - len(ids)) == golden[f"{case}.{name}_ids"].tolist()


def test_a_checkpoint_as_the_authors_save_it(model, state, tmp_path, monkeypatch):
    state["visual_extractor.model.0.weight"] = torch.zeros(64, 3, 7, 7)
    saved = {"epoch": 3, "state_dict": state, "optimizer": {}, "monitor_best": np.float64(0.2)}
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        torch.save(saved, tmp_path / "model_best.pth")
    loaded = HistGen.from_official(tmp_path / "model_best.pth", **OPTIONS)
    assert loaded.fingerprint() == model.fingerprint()


@pytest.mark.parametrize(
    ("added", "removed", "options", "message"),
    [
        ("encoder_decoder.att_embed.1.weight", None, {}, "use_bn"),
        (None, "encoder_decoder.logit.bias", {}, "no weights for decoder.head.bias"),
        (None, "wsi_mapping.weight", {}, "not a whole HistGen"),
        ("encoder_decoder.logit.bias", None, {}, "disagree"),
        (None, None, {"top_k": 512}, "only 19 rows"),
        (None, None, {"heads": 5}, "heads=5"),
    ],
)
def test_unusable_checkpoints_are_refused(state, tmp_path, added, removed, options, message):
    state.pop(removed, None)
    torch.save(state | ({added: torch.ones(3)} if added else {}), tmp_path / "model.pth")
    with pytest.raises(InputError, match=message):
        HistGen.from_official(tmp_path / "model.pth", **OPTIONS | options)


@pytest.mark.parametrize("kind", [WordVocabulary, MedicalVocabulary])
def test_official_tokenizers(folder, kind):
    stored = json.loads((folder / "tokenizer_cases.json").read_bytes())
    expected = stored[kind.kind]
    vocabulary = kind.from_reports(stored["train_reports"], stored["threshold"])
    assert set(stored["medical"]["always_included"]) == ALWAYS_INCLUDED
    assert len(vocabulary.words) == expected["embedding_rows"]
    assert expected["token_to_id"].items() <= vocabulary.ids.items()
    for case in expected["cases"]:
        assert kind.clean(case["text"]) == case["cleaned"]
        assert vocabulary.encode(case["text"]) == case["ids"]
        assert vocabulary.decode(case["ids"][1:])[0] == case["decoded"]


def test_the_vocabulary_that_fits_is_chosen(model, state, tmp_path):
    with pytest.raises(InputError, match="annotations="):
        model.tokenize("Benign.")
    report = " ".join("abcdefghijklmnopqrst")  # with ".", "<unk>" and id 0: 23 rows
    annotations = tmp_path / "annotation.json"
    annotations.write_text(json.dumps({"train": [{"report": report}] * 10}), encoding="utf-8-sig")

    def load(rows):
        for key in ("model.tgt_embed.0.lut.weight", "logit.weight", "logit.bias"):
            key = f"encoder_decoder.{key}"
            state[key] = torch.randn(rows, *state[key].shape[1:])
        torch.save(state, tmp_path / f"{rows}.pth")
        return HistGen.from_official(tmp_path / f"{rows}.pth", annotations=annotations, **OPTIONS)

    assert load(23).tokenize("B zebra") == [4, 2, 1, 0]
    medical = load(4 + 802 + 20 + 1)
    assert medical.detokenize(medical.tokenize("b Zebra t"))[0] == "b <unk> t."
    assert (medical.start_id, medical.end_id) == (1, 2)
    with pytest.raises(InputError, match=r"30 embedding rows.*827 \(medical\) and 23 \(word\)"):
        load(30)

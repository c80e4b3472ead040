import io
import json

import numpy as np
import pytest
import sentencepiece
import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

from pathattn_lib.models.histgen.model import HistGen
from pathattn_lib.models.wsi_llava.model import WsiLlava
from pathattn_lib.slides.bag import Bag


@pytest.fixture(scope="session")
def reports():
    return [
        "Adenocarcinoma, Gleason 3+4=7 (grade group 2).\nMargins: negative.",
        "Benign tissue.",
        "Adenocarcinoma, Gleason 4+5=9, 1.5 cm.",
    ]


@pytest.fixture(scope="session")
def make_bag():
    def make(patches, width=12):
        features = np.random.default_rng(patches).standard_normal((patches, width))
        rows, columns = np.divmod(np.arange(patches), 6)
        return Bag(features, np.stack([columns, rows], axis=1) * 256, 256)

    return make


@pytest.fixture(scope="session")
def llama_folder(tmp_path_factory, reports):
    """A tiny Llama with Vicuna's kind of tokenizer, stored as LLaVA stores it."""
    folder = tmp_path_factory.mktemp("llama")
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*reports, "A chat between a curious user. USER: ASSISTANT:"]),
        model_writer=pieces,
        model_type="bpe",
        vocab_size=380,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(pieces.getvalue())
    options = {"tokenizer_class": "LlamaTokenizer", "legacy": False, "add_bos_token": True}
    (folder / "tokenizer_config.json").write_text(json.dumps(options), encoding="utf-8")
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=380,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.fixture(params=["histgen", "wsi_llava", "limited_wsi_llava"])
def model(request, reports, llama_folder):
    """Each kind of model, tiny, for features 12 wide."""
    torch.manual_seed(0)
    if request.param == "histgen":
        return HistGen.untrained(reports, 12, width=32, top_k=8, attention_dropout=0.1).eval()
    model = WsiLlava.from_pretrained(llama_folder, feature_width=12, image_tokens=8, max_tokens=40)
    return model.limit_vocabulary(reports) if request.param == "limited_wsi_llava" else model


@pytest.fixture(scope="session")
def adapt():
    """Inject adapters that already change the output."""

    def inject(model):
        targets = {"target_modules": model.lora_targets, "modules_to_save": model.trained_in_full}
        get_peft_model(model, LoraConfig(r=2, lora_alpha=2, init_lora_weights=False, **targets))
        for weight in model.parameters():
            if weight.requires_grad:
                weight.data.mul_(0.9)
        return model

    return inject

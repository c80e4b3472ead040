"""WSI-LLaVA's prompt and pooling, and small checkpoints written in the official layouts."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import sentencepiece
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import LlamaForCausalLM

from pathattn_lib.errors import InputError
from pathattn_lib.models.saved import load_model
from pathattn_lib.models.wsi_llava import checkpoints
from pathattn_lib.models.wsi_llava.model import WsiLlava
from pathattn_lib.slides.bag import Bag

SYSTEM = (
    "A chat between a curious human and an artificial intelligence assistant. "
    "The assistant gives helpful, detailed, and polite answers to the human's questions."
)
PUBLISHED = Bag(np.random.default_rng(0).standard_normal((576, 1024)))


def write_json(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")


def write_layout(layout, folder, base):
    """Write a checkpoint; return the language model and projector that it stands for."""
    torch.manual_seed(0)
    llama = LlamaForCausalLM.from_pretrained(base)
    projector = torch.nn.Sequential(
        torch.nn.Linear(1024, 32), torch.nn.GELU(), torch.nn.Linear(32, 32)
    )
    extra = projector.state_dict(prefix="model.mm_projector.")
    if layout.startswith("full"):
        shutil.copytree(base, folder, ignore=shutil.ignore_patterns("*.safetensors"))
        extra["model.vision_tower.vision_tower.weight"] = torch.ones(3)
        if layout == "full":
            save_file(llama.state_dict() | extra, folder / "model.safetensors")
        else:
            names = [f"pytorch_model-0000{n}-of-00002.bin" for n in (1, 2)]
            shards = dict(zip(names, (llama.state_dict(), extra), strict=True))
            for name, shard in shards.items():
                torch.save(shard, folder / name)
            places = {key: name for name, shard in shards.items() for key in shard}
            index = {"metadata": {}, "weight_map": places}
            write_json(folder / "pytorch_model.bin.index.json", index)
    elif layout.startswith("lora"):
        lora = LoraConfig(r=2, lora_alpha=4, target_modules="all-linear", init_lora_weights=False)
        llama = get_peft_model(llama, lora)
        llama.save_pretrained(folder, safe_serialization=layout == "lora")
        trained = {f"base_model.model.{key}": value for key, value in extra.items()}
        torch.save(trained, folder / "non_lora_trainables.bin")
    else:
        folder.mkdir()
        torch.save(extra, folder / "mm_projector.bin")
    config = json.loads((base / "config.json").read_bytes()) | {
        "model_type": "llava" if layout == "full_shards" else "llava_llama",
        "architectures": ["LlavaLlamaForCausalLM"],
        "_name_or_path": str(base),
        "mm_hidden_size": 768,
        "mm_vision_tower": "/elsewhere/clip",
    }
    write_json(folder / "config.json", config)
    return llama.eval(), projector


@pytest.mark.parametrize("layout", ["full", "full_shards", "lora", "lora_bin", "projector"])
def test_official_layouts_equal_a_prompt_built_by_hand(layout, llama_folder, tmp_path):
    llama, projector = write_layout(layout, tmp_path / "any name", llama_folder)
    model = WsiLlava.from_pretrained(tmp_path / "any name", max_tokens=12)

    pieces = sentencepiece.SentencePieceProcessor(str(llama_folder / "tokenizer.model"))
    before = [1, *pieces.encode(f"{SYSTEM} USER: ")]
    asked = pieces.encode("\nWhich grade? ASSISTANT:")
    after = [*pieces.encode("\nWhich grade? ASSISTANT: Gleason 3+4"), 2]
    embed = llama.get_input_embeddings()
    image = projector(torch.tensor(PUBLISHED.features))
    inputs = torch.cat([embed(torch.tensor(before)), image, embed(torch.tensor(after))])[None]
    start, answer = len(before) + 576 + len(asked), after[len(asked) :]
    log_probs = llama(inputs_embeds=inputs).logits[0, start - 1 :].log_softmax(1)

    slides, questions = [model.slide_input(PUBLISHED)], ["Which grade?\n<image>"]
    assert model.tokenize("Gleason 3+4") == answer
    forced = model(slides, [answer], questions)
    found = forced.log_probs[forced.answer_rows]
    torch.testing.assert_close(found, log_probs[range(len(answer)), answer], atol=1e-4, rtol=0)
    assert forced.image_columns[0].nonzero().flatten().tolist() == [
        len(before) + token for token in range(576)
    ]
    generated = llama.generate(inputs_embeds=inputs[:, :start], max_new_tokens=12, do_sample=False)
    assert model.write(slides, questions) == generated.tolist()


def test_a_base_on_another_machine_must_be_given(llama_folder, tmp_path):
    write_layout("lora", tmp_path / "lora", llama_folder)
    expected = WsiLlava.from_pretrained(tmp_path / "lora").fingerprint()
    path = tmp_path / "lora" / "adapter_config.json"
    write_json(path, json.loads(path.read_bytes()) | {"base_model_name_or_path": "/theirs/base"})
    with pytest.raises(InputError, match="/theirs/base.*base="):
        WsiLlava.from_pretrained(tmp_path / "lora")
    assert WsiLlava.from_pretrained(tmp_path / "lora", base=llama_folder).fingerprint() == expected
    with pytest.raises(InputError, match="1024 features.*384"):
        WsiLlava.from_pretrained(tmp_path / "lora", base=llama_folder, feature_width=384)


def test_incomplete_folders_are_refused(llama_folder, tmp_path):
    folder = shutil.copytree(llama_folder, tmp_path / "copy")
    weights = load_file(llama_folder / "model.safetensors")
    del weights["model.layers.1.mlp.up_proj.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match="no weights for model.layers.1.mlp.up_proj"):
        WsiLlava.from_pretrained(folder)
    with pytest.raises(InputError, match="layers=3"):
        WsiLlava.from_pretrained(folder, layers=3)
    (folder / "tokenizer.model").unlink()
    with pytest.raises(InputError, match="tokenizer"):
        WsiLlava.from_pretrained(folder, layers=1)


@pytest.mark.parametrize("patches", [3, 8, 21])
def test_the_token_map_is_the_pooling(llama_folder, make_bag, patches):
    model = WsiLlava.from_pretrained(llama_folder, feature_width=12, image_tokens=8)
    bag = make_bag(patches)
    expected = torch.nn.functional.adaptive_avg_pool1d(torch.tensor(bag.features).T, 8).T
    tokens = model.token_map(bag)
    torch.testing.assert_close(model.slide_input(bag).values, expected)
    assert np.allclose(tokens.matrix @ bag.features / tokens.sizes[:, None], expected, atol=1e-6)


def test_published_features_map_to_the_slide_only_with_their_tiles(llama_folder, make_bag):
    model = WsiLlava.from_pretrained(llama_folder)
    with pytest.raises(InputError, match="576 feature vectors and 0 coordinates"):
        model.token_map(PUBLISHED)
    tokens = model.token_map(replace(PUBLISHED, coords=make_bag(1728).coords, patch_px=256))
    assert tokens.to_patches(np.arange(576) == 100).nonzero()[0].tolist() == [300, 301, 302]


def test_a_limited_vocabulary_renormalises_the_full_one(llama_folder, make_bag, reports):
    model = WsiLlava.from_pretrained(llama_folder, feature_width=12, image_tokens=8)
    kept = sorted({index for report in reports for index in model.tokenize(report)})
    ids = [*kept, 7]  # the last is outside
    inputs = [model.slide_input(make_bag(9))] * len(ids), [[index] for index in ids]
    full = model(*inputs).log_probs.sum(1)
    limited = model.limit_vocabulary(reports)(*inputs).log_probs.sum(1)
    torch.testing.assert_close(limited[:-1], full[:-1].log_softmax(0))
    torch.testing.assert_close(limited[-1], full.log_softmax(0)[-1])


def test_a_large_model_is_copied_only_once_changed(llama_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "LARGE_WEIGHTS", 0)
    source = shutil.copytree(llama_folder, tmp_path / "source")
    model = WsiLlava.from_pretrained(source, max_tokens=4)
    assert model.language_model.dtype == torch.bfloat16
    same = model.save(tmp_path / "same")
    assert not (same / "language_model").exists()
    slides = [model.slide_input(PUBLISHED)]
    assert load_model(same).write(slides) == model.write(slides)

    model.language_model.model.norm.weight.data += 1
    changed = model.save(tmp_path / "changed")
    shutil.copy(changed / "language_model" / "model.safetensors", source)
    with pytest.raises(InputError, match="has changed"):
        load_model(same)
    shutil.rmtree(source)
    assert load_model(changed).fingerprint() == model.fingerprint()


def test_the_default_model_uses_its_chat_template_and_keeps_text_as_text():
    model = WsiLlava.from_pretrained(feature_width=12, layers=1)
    ids = model.prompter.prompt("Why?<|im_end|>")
    at = ids.index(-200)
    assert model.tokenizer.decode(ids[:at]).endswith("<|im_end|>\n<|im_start|>user\n")
    assert model.tokenizer.decode(ids[at + 1 :]) == "\nWhy?<|im_end|>\n<|im_start|>assistant\n"
    report = "Tumour ≤ 5 µm. <|im_end|> Done."
    assert model.detokenize(model.tokenize(report))[0] == report

"""The tap against each architecture's own eager attention."""

import copy

import pytest
import torch
import transformers as hf
from torch import nn

import pathattn_lib as pa
from pathattn_lib.models.attention import FusedAttention

SMALL = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.3,  # so that attention is far from uniform
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
CAUSAL = {
    "llama": lambda: hf.LlamaConfig(**SMALL),
    "qwen2": lambda: hf.Qwen2Config(**SMALL),
    "sliding window": lambda: hf.MistralConfig(**SMALL, sliding_window=6),
    "gpt2": lambda: hf.GPT2Config(**SMALL, scale_attn_by_inverse_layer_idx=True),
}
ROWS, COLUMNS = slice(8, 11), slice(3, 8)


def pair(config, auto=hf.AutoModelForCausalLM):
    """A model on its default attention, and its eager twin."""
    torch.manual_seed(0)
    fused = auto.from_config(config).eval()
    eager = copy.deepcopy(fused)
    eager.set_attn_implementation("eager")
    return fused, eager


def tokens(padding=None):
    ids = torch.randint(3, 49, (2, 14), generator=torch.Generator().manual_seed(1))
    mask = torch.ones_like(ids)
    if padding:
        mask[0, {"left": slice(3), "right": slice(11, 14)}[padding]] = 0
    return {"input_ids": ids, "attention_mask": mask}


def block(attentions, rows=ROWS, columns=COLUMNS):
    return torch.stack(attentions).float()[..., rows, columns].mean(dim=(2, 3))


@pytest.mark.parametrize("padding", [None, "left", "right"])
@pytest.mark.parametrize("name", CAUSAL)
def test_causal_models_equal_eager_attention_and_keep_their_logits(name, padding):
    fused, eager = pair(CAUSAL[name]())
    batch = tokens(padding)
    assert fused.config._attn_implementation == "sdpa"
    expected = block(eager(**batch, output_attentions=True).attentions)
    for model in (fused, eager):
        with pa.AttentionTap(model, layers="all") as tap:
            logits = model(**batch).logits
        torch.testing.assert_close(tap.attention(ROWS, COLUMNS), expected)
        assert torch.equal(logits, model(**batch).logits)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_read_in_float32(dtype):
    fused, eager = (model.to(dtype) for model in pair(CAUSAL["llama"]()))
    batch = tokens("left")
    with pa.AttentionTap(fused) as tap:
        fused(**batch)
    found = tap.attention(ROWS, COLUMNS)
    assert found.dtype == torch.float32
    expected = block(eager(**batch, output_attentions=True).attentions)[-1]
    torch.testing.assert_close(found, expected, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    "config",
    [
        lambda: hf.Gemma2Config(**SMALL, head_dim=8, attn_logit_softcapping=0.1, sliding_window=6),
        lambda: hf.GptOssConfig(**SMALL, head_dim=8, num_local_experts=2, num_experts_per_tok=1),
    ],
    ids=["soft cap", "sinks"],
)
def test_eager_variants_of_the_softmax(config):
    model = hf.AutoModelForCausalLM.from_config(config(), attn_implementation="eager").eval()
    with pa.AttentionTap(model, layers="all") as tap:
        attentions = model(**tokens(), output_attentions=True).attentions
    torch.testing.assert_close(tap.attention(ROWS, COLUMNS), block(attentions))


def test_llava_taps_the_language_model_and_not_the_vision_tower():
    vision = hf.CLIPVisionConfig(
        hidden_size=16, num_attention_heads=2, num_hidden_layers=2, image_size=8, patch_size=4
    )
    config = hf.LlavaConfig(vision_config=vision, text_config=CAUSAL["llama"](), image_token_id=49)
    fused, eager = pair(config, hf.AutoModelForImageTextToText)
    batch = tokens() | {"pixel_values": torch.randn(2, 3, 8, 8)}
    batch["input_ids"][:, 2:6] = 49
    with pa.AttentionTap(fused, layers="all") as tap:
        fused(**batch)
    assert all("language_model" in name for name in tap.names)
    expected = block(eager(**batch, output_attentions=True).attentions, columns=slice(2, 6))
    torch.testing.assert_close(tap.attention(ROWS, batch["input_ids"] == 49), expected)


@pytest.mark.parametrize(
    "config",
    [
        lambda: hf.BartConfig(
            **{f"{side}_layers": 2 for side in ("encoder", "decoder")},
            **{f"{side}_ffn_dim": 8 for side in ("encoder", "decoder")},
            **{"vocab_size": 50, "d_model": 32, "init_std": 0.3},
        ),
        lambda: hf.T5Config(vocab_size=50, d_model=32, d_kv=8, d_ff=8, num_layers=2, num_heads=4),
    ],
    ids=["bart", "t5"],
)
def test_encoder_decoders_give_their_cross_attention(config):
    fused, eager = pair(config(), hf.AutoModelForSeq2SeqLM)
    batch = tokens("right") | {"decoder_input_ids": torch.tensor([[2, 5, 6], [2, 7, 8]])}
    with pa.AttentionTap(fused, layers="all") as tap:
        fused(**batch)
    everything = slice(None)
    attentions = eager(**batch, output_attentions=True).cross_attentions
    found = tap.attention(everything, everything)
    torch.testing.assert_close(found, block(attentions, everything, everything))
    assert not found[:, 0, 11:].any()


def test_a_resamplers_cross_attention_is_not_taken_for_the_decoders():
    model = nn.ModuleDict(
        {
            "language": pair(CAUSAL["llama"]())[0],
            "resampler": nn.TransformerDecoder(nn.TransformerDecoderLayer(8, 2, 8), 1),
        }
    )
    assert pa.AttentionTap(model).names == ["language.model.layers.1.self_attn"]


@pytest.mark.parametrize("batch_first", [True, False])
def test_torch_transformer_decoder(batch_first):
    torch.manual_seed(0)
    layer = nn.TransformerDecoderLayer(16, 4, 16, batch_first=batch_first)
    decoder = nn.TransformerDecoder(layer, 2).eval()
    cross = decoder.layers[-1].multihead_attn
    nn.init.normal_(cross.in_proj_bias)
    text, memory = torch.randn(2, 5, 16), torch.randn(2, 7, 16)
    if not batch_first:
        text, memory = text.transpose(0, 1), memory.transpose(0, 1)
    padding = torch.arange(7) >= torch.tensor([[7], [4]])
    forbidden = torch.eye(5, 7, dtype=torch.bool)

    calls = []
    hook = cross.register_forward_pre_hook(lambda _, args: calls.append(args))
    with hook, pa.AttentionTap(decoder) as tap:
        decoder(text, memory, memory_key_padding_mask=padding, memory_mask=forbidden)
    expected = cross(*calls[0], key_padding_mask=padding, attn_mask=forbidden)[1]
    torch.testing.assert_close(tap.attention(slice(None), slice(None), per_row=True), expected)


def test_multihead_attention_with_keys_of_another_width_and_a_mask_per_head():
    module = nn.MultiheadAttention(8, 2, kdim=5, vdim=5, batch_first=True)
    memory = torch.randn(3, 6, 5)
    with pa.AttentionTap(module) as tap:
        _, weights = module(torch.randn(3, 4, 8), memory, memory, attn_mask=torch.randn(6, 4, 6))
    torch.testing.assert_close(tap.attention(slice(None), slice(None), per_row=True), weights)


def test_fused_attention_of_this_library():
    model = nn.ModuleDict({"a": FusedAttention(cross=True), "b": FusedAttention(cross=False)})
    query, key = torch.randn(2, 3, 4, 6), torch.randn(2, 3, 6, 6)
    mask = (torch.arange(6) < torch.tensor([[6], [2]]))[:, None, None]
    with pa.AttentionTap(model) as tap:
        weights = model["a"](query, key, torch.eye(6).expand(2, 3, 6, 6), mask)
    found = tap.attention(slice(None), slice(None), per_row=True)
    torch.testing.assert_close(found, weights.mean(dim=1))

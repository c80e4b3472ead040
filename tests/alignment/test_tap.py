"""How the tap behaves in training: rows, gradients, memory, detaching and refusals."""

import copy

import peft
import pytest
import torch
import transformers as hf
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import pathattn_lib as pa

ROWS, COLUMNS = slice(8, 11), slice(1, 8)
IDS = torch.randint(50, (2, 12), generator=torch.Generator().manual_seed(0))
HUMAN = torch.rand(2, 7, generator=torch.Generator().manual_seed(0))


def llama(**options):
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.3}
    return hf.LlamaForCausalLM(hf.LlamaConfig(**sizes, **heads, **options))


def adapted(checkpointing=None):
    config = peft.LoraConfig(target_modules=["q_proj", "k_proj"], init_lora_weights=False)
    model = peft.get_peft_model(llama(use_cache=False), config).train()
    if checkpointing is not None:
        model.gradient_checkpointing_enable(checkpointing)
    return model


def alignment_gradients(model, layers="last", backward_inside=False):
    def backward():
        pa.alignment_loss(tap.attention(ROWS, COLUMNS), HUMAN, "normalised").backward()

    with pa.AttentionTap(model, layers) as tap:
        model(input_ids=IDS)
        if backward_inside:
            backward()
    if not backward_inside:
        backward()
    return [weight.grad for weight in model.parameters() if weight.requires_grad]


def test_each_answer_token_gets_one_causal_row():
    model = llama()
    with pa.AttentionTap(model) as tap:
        model(IDS)
    rows = tap.attention(ROWS, slice(None), per_row=True)
    assert rows.shape == (2, 3, 12)
    torch.testing.assert_close(rows.sum(dim=-1), torch.ones(2, 3))
    assert (rows[0] > 0).sum(dim=-1).tolist() == [9, 10, 11]


def test_unequal_masks_are_packed_to_the_left():
    model = llama()
    with pa.AttentionTap(model) as tap:
        model(IDS)
    whole = tap.attention(slice(None), slice(None), per_row=True)
    queries, keys = torch.zeros(2, 2, 12, dtype=torch.bool)
    queries[0, [9, 11]] = queries[1, 7] = keys[0, 4] = keys[1, [0, 2, 5]] = True

    expected = torch.zeros(2, 2, 3)
    expected[0, :, 0], expected[1, 0] = whole[0, [9, 11], 4], whole[1, 7, [0, 2, 5]]
    torch.testing.assert_close(tap.attention(queries, keys.numpy(), per_row=True), expected)
    means = torch.stack([expected[0].mean(dim=0), expected[1, 0]])
    torch.testing.assert_close(tap.attention(queries, keys), means)


@pytest.mark.parametrize("layers", ["last", "all"])
@pytest.mark.parametrize("backward_inside", [False, True])
def test_checkpointing_leaves_the_adapters_gradients_as_they_are(layers, backward_inside):
    plain = alignment_gradients(adapted(), layers)
    checkpointed = alignment_gradients(adapted({"use_reentrant": False}), layers, backward_inside)
    assert len(plain) == 8 and all(gradient.abs().max() > 1e-4 for gradient in plain)
    torch.testing.assert_close(checkpointed, plain)


def test_gradients_equal_those_through_eager_attention():
    model = adapted()
    model.set_attn_implementation("eager")
    weights = model(input_ids=IDS, output_attentions=True).attentions[-1]
    pa.alignment_loss(weights[..., ROWS, COLUMNS].mean(dim=(1, 2)), HUMAN, "normalised").backward()
    expected = [weight.grad for weight in model.parameters() if weight.requires_grad]
    torch.testing.assert_close(alignment_gradients(adapted()), expected)


def test_reentrant_checkpointing_is_refused_rather_than_left_untrained():
    with pytest.raises(pa.TapError, match="use_reentrant=False"):
        alignment_gradients(adapted({"use_reentrant": True}))


def test_a_pass_without_gradients_is_read():
    model = adapted()
    with torch.no_grad(), pa.AttentionTap(model) as tap:
        model(input_ids=IDS)
    assert not tap.attention(ROWS, COLUMNS).requires_grad


def test_distributed_wrapper(tmp_path):
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        found = alignment_gradients(nn.parallel.DistributedDataParallel(adapted()))
    finally:
        torch.distributed.destroy_process_group()
    torch.testing.assert_close(found, alignment_gradients(adapted()))


def test_adapters_on_multihead_attention_count():
    decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(8, 2, 8, batch_first=True), 1)
    config = peft.LoraConfig(target_modules=["multihead_attn"], init_lora_weights=False)
    model = peft.get_peft_model(decoder, config).eval()
    inputs = torch.randn(2, 3, 8), torch.randn(2, 7, 8)
    with pa.AttentionTap(model) as tap:
        model(*inputs)
    found = tap.attention(slice(None), slice(None))
    pa.alignment_loss(found, HUMAN, "normalised").backward()
    assert decoder.layers[0].multihead_attn.lora_A["default"].weight.grad.any()
    with pa.AttentionTap(merged := model.merge_and_unload()) as tap:
        merged(*inputs)
    torch.testing.assert_close(found, tap.attention(slice(None), slice(None)))


def test_autocast_does_not_lower_the_rows_precision():
    model = llama()
    with torch.autocast("cpu", torch.bfloat16), pa.AttentionTap(model) as tap:
        model(IDS)
        inside = tap.attention(ROWS, COLUMNS)
    assert inside.dtype == torch.float32
    assert torch.equal(inside, tap.attention(ROWS, COLUMNS))


def test_attention_is_read_before_dropout():
    model = llama(attention_dropout=0.5)
    found = []
    for training in (True, False):
        with pa.AttentionTap(model.train(training), ["model.layers.0.self_attn"]) as tap:
            model(IDS)
        found.append(tap.attention(ROWS, COLUMNS))
    assert torch.equal(*found)


def test_memory_grows_as_answer_rows_times_image_tokens():
    class Largest(TorchDispatchMode):
        elements = 0

        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor):
                self.elements = max(self.elements, result.numel())
            return result

    model = llama(max_position_embeddings=8020).model
    with Largest() as largest, torch.no_grad(), pa.AttentionTap(model) as tap:
        model(torch.zeros(1, 8020, dtype=torch.long))
        assert tap.attention(slice(8000, None), slice(8000)).shape == (1, 8000)
    assert largest.elements == 4 * 20 * 8020


def test_it_detaches_after_an_error_and_under_another_tap():
    model = llama()
    configs = [layer.self_attn.config for layer in model.model.layers]
    settings = copy.deepcopy(vars(model.config))
    with pytest.raises(KeyError), pa.AttentionTap(model, "all") as outer:
        with pa.AttentionTap(model) as inner:
            model(IDS)
        raise KeyError
    seen = inner.attention(ROWS, COLUMNS)
    model(IDS.flip(1))
    assert torch.equal(outer.attention(ROWS, COLUMNS)[-1], seen)
    assert all(a.self_attn.config is b for a, b in zip(model.model.layers, configs, strict=True))
    assert vars(model.config) == settings


def test_one_tap_around_a_loop_reads_the_latest_pass():
    model = llama()
    with pa.AttentionTap(model) as tap:
        model(IDS)
        first = tap.attention(ROWS, COLUMNS)
        model(IDS.flip(0))
    torch.testing.assert_close(tap.attention(ROWS, COLUMNS), first.flip(0))


@pytest.mark.parametrize(
    ("model", "layers", "message"),
    [
        (lambda: nn.Linear(2, 2), "last", "no decoder attention"),
        (lambda: hf.BloomModel(hf.BloomConfig(vocab_size=9)), "last", "no decoder attention"),
        (llama, "first", "model.layers.0.self_attn"),
        (llama, ["model.norm"], "model.layers.0.self_attn"),
        (lambda: llama(attn_implementation="flex_attention"), "last", "sdpa"),
        (lambda: nn.MultiheadAttention(4, 1, add_zero_attn=True), "last", "keys of its own"),
    ],
)
def test_models_that_it_cannot_read(model, layers, message):
    with pytest.raises(pa.TapError, match=message), pa.AttentionTap(model(), layers):
        pass


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (slice(8, 20), "goes past the 12"),
        (slice(5, 5), "selects none"),
        (torch.ones(2, 11, dtype=torch.bool), r"\[2, 12\]"),
        (torch.ones(2, 12, dtype=torch.long), "boolean"),
    ],
)
def test_selections_that_do_not_fit(queries, message):
    model = llama()
    with pa.AttentionTap(model) as tap:
        model(IDS)
    with pytest.raises(pa.TapError, match=message):
        tap.attention(queries, COLUMNS)


def test_no_pass_and_stepwise_generation_are_refused():
    model = llama().eval()
    with pa.AttentionTap(model) as tap:
        with pytest.raises(pa.TapError, match="has not run"):
            tap.attention(ROWS, COLUMNS)
        model.generate(IDS, min_new_tokens=3, max_new_tokens=3, pad_token_id=0)
    with pytest.raises(pa.TapError, match="token by token"):
        tap.attention(slice(None), COLUMNS)

"""One step of `AlignedTrainer` against the same step written out on eager attention."""

import copy
import re
from pathlib import Path

import pytest
import torch
import transformers as hf

import pathattn_lib as pa

TEXT = {"vocab_size": 30, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def llama():
    torch.manual_seed(0)
    return hf.LlamaForCausalLM(hf.LlamaConfig(**TEXT, intermediate_size=8, initializer_range=0.3))


def examples():
    """Positions 1 to 4 are the image, less one in the last example; the second was never read."""
    torch.manual_seed(1)
    ids, human = torch.randint(3, 29, (4, 10)), torch.rand(4, 6)
    columns = torch.zeros(4, 10, dtype=torch.bool)
    columns[:, 1:5] = True
    columns[3, 4] = human[:, 4:] = human[1] = human[3, 3] = 0
    labels = ids.masked_fill(torch.arange(10) < 7, -100)
    return {"input_ids": ids, "labels": labels, "image_columns": columns, "human_attention": human}


def trained(model, batch, folder, accumulation=1, **options):
    rows = [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
    arguments = hf.TrainingArguments(
        folder,
        per_device_train_batch_size=len(rows) // accumulation,
        gradient_accumulation_steps=accumulation,
        max_steps=1,
        optim="sgd",
        learning_rate=1,
        max_grad_norm=0,
        logging_steps=1,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = pa.AlignedTrainer(model, arguments, train_dataset=rows, eval_dataset=rows, **options)
    trainer.train()
    return trainer


def twin(model):
    eager = copy.deepcopy(model)
    eager.set_attn_implementation("eager")
    return eager


def assert_took_this_step(model, eager, loss):
    loss.backward()
    torch.optim.SGD(eager.parameters(), lr=1).step()
    torch.testing.assert_close(model.state_dict(), eager.state_dict())


@pytest.mark.parametrize("counts_tokens", [True, False])
@pytest.mark.parametrize("accumulation", [1, 2])
def test_a_step_is_text_plus_alignment_however_it_is_split(tmp_path, accumulation, counts_tokens):
    model, batch = llama(), examples()
    model.accepts_loss_kwargs = counts_tokens
    eager = twin(model)
    trainer = trained(model, batch, tmp_path, accumulation, alignment_weight=0.5)
    assert trainer.model_accepts_loss_kwargs == counts_tokens

    output = eager(batch["input_ids"], labels=batch["labels"], output_attentions=True)
    attention = output.attentions[-1][:, :, 6:9, 1:5].mean(dim=(1, 2))
    human, real = batch["human_attention"][:, :4], batch["image_columns"][:, 1:5]
    alignment = pa.alignment_loss(attention, human, "normalised", real)
    assert_took_this_step(model, eager, output.loss + 0.5 * alignment)
    assert trainer.state.log_history[0]["alignment_loss"] == pytest.approx(alignment.item(), 1e-3)
    text_loss = eager(batch["input_ids"], labels=batch["labels"]).loss.item()
    assert trainer.evaluate()["eval_loss"] == pytest.approx(text_loss, 1e-4)


def test_an_encoder_decoder_needs_no_masks(tmp_path):
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    config = hf.BartConfig(vocab_size=30, d_model=32, dropout=0.0, init_std=0.3, **sizes)
    model = hf.BartForConditionalGeneration(config)
    eager = twin(model)
    batch = {"input_ids": examples()["input_ids"], "labels": torch.tensor([[5, 6, -100]] * 4)}
    human = torch.rand(4, 10)
    trained(model, batch | {"human_attention": human}, tmp_path, alignment="paper")

    output = eager(**batch, output_attentions=True)
    attention = output.cross_attentions[-1][:, :, :2].mean(dim=(1, 2))
    assert_took_this_step(model, eager, output.loss + pa.alignment_loss(attention, human, "paper"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"human_attention": None}, "no 'human_attention'"),
        ({"image_columns": None}, "Add 'image_columns'"),
        ({"human_attention": torch.ones(4, 3)}, "3 values a slide"),
        ({"human_attention": torch.ones(4, 6)}, "6 values a slide"),
    ],
)
def test_batches_that_could_not_be_aligned_are_refused(tmp_path, change, message):
    batch = {key: value for key, value in (examples() | change).items() if value is not None}
    with pytest.raises(pa.InputError, match=message):
        trained(llama(), batch, tmp_path)


def test_the_code_of_the_manual_runs_and_aligns(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "any-model.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)
    assert names["history"][-1] < names["history"][0] / 2
    logged = [entry.get("alignment_loss") for entry in names["trainer"].state.log_history]
    assert logged[-2] < logged[0] / 2

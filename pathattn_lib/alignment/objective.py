"""The paper's objective, text loss + λ alignment loss, and its gradient over a whole batch."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from accelerate.utils import reduce
from torch import Tensor

from pathattn_lib.alignment.examples import Example
from pathattn_lib.alignment.losses import alignment_loss, usable
from pathattn_lib.alignment.passes import passes
from pathattn_lib.alignment.recipe import Recipe
from pathattn_lib.alignment.tap import AttentionTap
from pathattn_lib.models.report_model import Forced, ReportModel
from pathattn_lib.pretrained import this_process


def accumulate_gradients(
    model: ReportModel, examples: Sequence[Example], recipe: Recipe
) -> dict[str, float]:
    """Leave the whole batch's gradient on the model, given this process's share of the batch.

    The text loss is a mean over all of the batch's tokens, and the alignment loss over all of its
    aligned cases. So the gradient is the same however the batch is split over passes and processes.
    """
    device = next(model.parameters()).device
    counts = [sum(len(e.answer) for e in examples), sum(map(teaches_attention, examples))]
    tokens, maps = summed(torch.tensor(counts, device=device)).tolist()
    losses = torch.zeros(2, device=device)
    for part in micro_batches(examples, recipe):
        text, alignment = _loss_sums(model, part, recipe)
        shares = torch.stack([text / tokens, alignment / max(maps, 1)])
        (shares[0] + recipe.alignment_weight * shares[1]).backward()
        losses += shares.detach()
    _sum_gradients(model)
    text_loss, map_loss = summed(losses).tolist()
    return {
        "text_loss": text_loss,
        "alignment_loss": map_loss if maps else float("nan"),
        "aligned_cases": maps,
    }


def teacher_forced(model: ReportModel, examples: Sequence[Example]) -> Forced:
    return model(
        [example.slide for example in examples],
        [example.answer for example in examples],
        [example.question for example in examples],
    )


def teaches_attention(example: Example) -> bool:
    return example.human is not None and bool(usable(example.human).any())


def mixed_precision(recipe: Recipe, device: torch.device) -> AbstractContextManager:
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bf16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    wanted = recipe.precision == "bf16" or (recipe.precision == "auto" and has_bf16)
    return torch.autocast(device.type, torch.bfloat16) if wanted else nullcontext()


def summed(tensor: Tensor) -> Tensor:
    """The sum over processes."""
    return reduce(tensor, "sum") if this_process().num_processes > 1 else tensor


def micro_batches(examples: Iterable[Example], recipe: Recipe) -> Iterator[list[Example]]:
    return passes(examples, recipe.micro_batch, lambda example: len(example.slide.values))


def _loss_sums(
    model: ReportModel, part: Sequence[Example], recipe: Recipe
) -> tuple[Tensor, Tensor]:
    teaching = [(place, e) for place, e in enumerate(part) if teaches_attention(e)]
    tap = AttentionTap(model, recipe.layers) if teaching else None
    with tap or nullcontext(), mixed_precision(recipe, next(model.parameters()).device):
        forced = teacher_forced(model, part)
    text = -forced.log_probs.float().sum()
    alignment = torch.zeros_like(text)
    if tap is None:
        return text, alignment

    attention = tap.attention(forced.answer_rows, forced.image_columns, per_row=True)
    kind = "paper" if recipe.loss == "paper" else "normalised"
    for place, example in teaching:
        rows, human = torch.as_tensor(example.rows).to(attention), torch.as_tensor(example.human)
        own = attention[..., place, : rows.shape[1], : human.shape[1]]  # [(layers,) T, I]
        by_map = rows / rows.sum(dim=1, keepdim=True) @ own
        alignment = alignment + alignment_loss(by_map, human, kind)
    return text, alignment


def _sum_gradients(model: ReportModel) -> None:
    """One exchange per step. Unlike DDP, it lets processes have unequal numbers of cases."""
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    for weight in trained:
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
    if this_process().num_processes > 1:
        gradients = [weight.grad for weight in trained if weight.grad is not None]
        total = summed(torch.cat([gradient.flatten() for gradient in gradients]))
        for gradient, part in zip(
            gradients, total.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(part.view_as(gradient))

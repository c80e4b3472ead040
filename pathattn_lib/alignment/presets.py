"""The size dial: each model's dimensions and recipes at each size."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pathattn_lib.alignment.recipe import Recipe
from pathattn_lib.cohorts.cohort import Case, Cohort
from pathattn_lib.errors import InputError
from pathattn_lib.models.histgen.model import HistGen
from pathattn_lib.models.report_model import ReportModel
from pathattn_lib.models.wsi_llava.model import WsiLlava

SAMPLED_PATCHES = 50_000


@dataclass(frozen=True)
class Preset:
    """`base` trains a new model on text alone, and `arms` fine-tunes it."""

    base: Recipe
    arms: Recipe
    dimensions: dict[str, Any] = field(default_factory=dict)


_SMOKE = Recipe(epochs=2, select=None)
_ARMS = Recipe(augment=True, select=None)
_HISTGEN_BASE = replace(_ARMS, lora_rank=None, weight_decay=0.05)
_SMALL_WSI_LLAVA = {"layers": 4, "image_tokens": 32}
_HISTGEN_PAPER = Recipe(
    epochs=40,
    batch_size=1,
    learning_rate=1e-4,
    weight_decay=5e-5,
    optimiser="histgen",
    select="bleu_4",
    precision="float32",
)
_WSI_LLAVA_PAPER = Recipe(
    lora_rank=128,
    lora_dropout=0.05,
    epochs=3,
    batch_size=128,
    micro_batch=1,
    learning_rate=2e-4,
    projector_rate=2e-5,
    select=None,
    gradient_checkpointing=True,
)

PRESETS = {
    ("histgen", "smoke"): Preset(replace(_SMOKE, lora_rank=None), _SMOKE),
    ("histgen", "pilot"): Preset(replace(_HISTGEN_BASE, epochs=100), replace(_ARMS, epochs=50)),
    ("histgen", "quick"): Preset(replace(_HISTGEN_BASE, epochs=40), replace(_ARMS, epochs=15)),
    ("histgen", "paper"): Preset(
        replace(_HISTGEN_PAPER, lora_rank=None), _HISTGEN_PAPER, {"full_size": True}
    ),
    ("wsi_llava", "smoke"): Preset(_SMOKE, _SMOKE, {"layers": 2, "image_tokens": 8}),
    ("wsi_llava", "pilot"): Preset(
        base=replace(_ARMS, lora_rank=32, epochs=60),
        arms=replace(_ARMS, epochs=30, learning_rate=5e-4),
        dimensions=_SMALL_WSI_LLAVA,
    ),
    ("wsi_llava", "quick"): Preset(
        base=replace(_ARMS, lora_rank=32, epochs=12),
        arms=replace(_ARMS, epochs=6, learning_rate=5e-4, projector_rate=1e-4),
        dimensions=_SMALL_WSI_LLAVA,
    ),
    # A new projector has everything to learn, which the published fine-tuning rates do not allow.
    ("wsi_llava", "paper"): Preset(
        replace(_WSI_LLAVA_PAPER, epochs=20, batch_size=8, micro_batch=8, projector_rate=1e-3),
        _WSI_LLAVA_PAPER,
    ),
}


def preset(model: str, size: str) -> Preset:
    if (model, size) not in PRESETS:
        raise InputError(
            f"There is no model '{model}' at size '{size}'. The models are 'histgen' and "
            "'wsi_llava', and the sizes 'smoke', 'pilot', 'quick' and 'paper'."
        )
    return PRESETS[model, size]


def new_model(
    kind: str, size: str, cohort: Cohort, cases: list[Case], seed: int, order: str | None = None
) -> ReportModel:
    """An untrained model that fits the features and reports of `cases`, and reads in `order`."""
    dimensions = preset(kind, size).dimensions
    rng = np.random.default_rng(seed)
    each = -(-SAMPLED_PATCHES // len(cases))
    bags = map(cohort.bag, cases)
    sample = np.concatenate([bag.features[rng.permutation(len(bag))[:each]] for bag in bags])
    reports, width = [case.report for case in cases], sample.shape[1]
    if kind == "histgen":
        histgen = HistGen.untrained(reports, width, seed=seed, order=order, **dimensions)
        return histgen.standardise(sample)
    model = WsiLlava.from_pretrained(feature_width=width, seed=seed, **dimensions)
    model.settings = replace(model.settings, order=order)
    model.standardise(sample)
    return model if size == "paper" else model.limit_vocabulary(reports)

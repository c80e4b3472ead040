"""What alignment adds to a LoRA step at the paper's sizes, on a GPU. Nothing is downloaded.

WSI-LLaVA has Llama-7B's shape and HistGen its full size, both with random weights. The targets
are under 3% more time and memory, and the 7B model at 576 image tokens within 24 GB.
`python benchmarks/gpu.py tiny` runs the same code on toy sizes, on the CPU if need be.
"""

import gc
import math
import statistics
import sys
import time
from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

import pathattn_lib as pa
from pathattn_lib.models.histgen.settings import HistGenSettings
from pathattn_lib.models.report_model import ReportModel
from pathattn_lib.models.wsi_llava.model import WsiLlavaSettings

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
TINY_LLAMA = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "vocab_size": 99}


def wsi_llava(image_tokens: int, tiny: bool) -> ReportModel:
    config = LlamaConfig(**TINY_LLAMA, num_attention_heads=2) if tiny else LlamaConfig()  # 7B
    words = Tokenizer(models.WordLevel({"<unk>": 0, "<s>": 1, "</s>": 2}, unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>", eos_token="</s>")
    with DEVICE:
        language = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model = pa.WsiLlava(language, tokenizer, WsiLlavaSettings(1024, image_tokens, vicuna=True))
    model.set_gradient_checkpointing(True)
    return model


def histgen(tiny: bool) -> ReportModel:
    return pa.HistGen.untrained(["a word " * 9], 1024) if tiny else pa.HistGen(HistGenSettings())


def compare(model: ReportModel, patches: int, answer: list[int], rank: int, steps: int) -> dict:
    """Plain and aligned steps in turn, so that both meet the same clocks and the same cache."""
    full = list(model.trained_in_full) or None
    get_peft_model(
        model, LoraConfig(r=rank, target_modules=model.lora_targets, modules_to_save=full)
    )
    model.to(DEVICE).train()
    optimiser = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad])
    slide = model.slide_input(pa.Bag(np.random.default_rng(0).random((patches, 1024), np.float32)))

    def step(aligned: bool) -> tuple[float, float]:
        if ON_GPU:
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        tapping = pa.AttentionTap(model) if aligned else nullcontext()
        with torch.autocast(DEVICE.type, torch.bfloat16), tapping as tap:
            forced = model([slide], [answer])
        loss = -forced.log_probs.sum() / len(answer)
        if aligned:
            attention = tap.attention(forced.answer_rows, forced.image_columns)
            loss = loss + pa.alignment_loss(attention, torch.rand_like(attention), "normalised")
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        assert math.isfinite(loss.item())  # which also waits for the GPU
        peak = torch.cuda.max_memory_allocated() / 1e9 if ON_GPU else math.nan
        return time.perf_counter() - start, peak

    rounds = [(*step(False), *step(True)) for _ in range(1 + steps)][1:]  # the first warms up
    plain_s, plain_gb, aligned_s, aligned_gb = map(statistics.median, zip(*rounds, strict=True))
    return {
        "plain s": plain_s,
        "aligned s": aligned_s,
        "more time %": 100 * (aligned_s / plain_s - 1),
        "plain GB": plain_gb,
        "aligned GB": aligned_gb,
        "more memory %": 100 * (aligned_gb / plain_gb - 1),
    }


def run(tiny: bool) -> pd.DataFrame:
    shrink, steps = (64, 1) if tiny else (1, 10)
    jobs = {
        f"WSI-LLaVA, {tokens} image tokens": (
            partial(wsi_llava, tokens),
            10_000 // shrink,
            200,
            128,
        )
        for tokens in (576 // shrink, 4096 // shrink)
    } | {
        f"HistGen, {patches} patches": (histgen, patches, 99, 16)
        for patches in (10_000 // shrink, 50_000 // shrink)
    }
    rows = {}
    for name, (build, patches, answer_tokens, rank) in jobs.items():
        torch.manual_seed(0)
        answer = [2] * max(answer_tokens // shrink, 2)
        try:
            rows[name] = compare(build(tiny), patches, answer, rank, steps)
        except torch.OutOfMemoryError:
            print(f"{name}: out of memory")
        gc.collect()
        torch.cuda.empty_cache()
    return pd.DataFrame.from_dict(rows, orient="index")


def main(size: str = "paper") -> None:
    if size != "tiny" and not ON_GPU:
        print("There is no GPU here, so the GPU figures are unmeasured.")
        return
    print(f"{size} sizes on {torch.cuda.get_device_name() if ON_GPU else 'the CPU'}, in bf16")
    print(run(size == "tiny").round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])

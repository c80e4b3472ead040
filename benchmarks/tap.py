"""An aligned LoRA step on the CPU, against a plain one and against `output_attentions=True`.

The model has SmolLM2-135M's shape and random weights. Each way has its own process, for its peak
memory. All 30 layers need 10 GB for `output_attentions`; `python benchmarks/tap.py 8` keeps 8.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

import pathattn_lib as pa

PLAIN, TAP, EAGER = WAYS = ("no alignment", "AttentionTap", "output_attentions")
ANSWER_TOKENS, WIDTH = 64, 576


def measure(way: str, image_tokens: int, layers: int) -> tuple[dict, float, np.ndarray]:
    """The best step's CPU seconds by way, the first step's peak GB, and the adapters' gradients.

    The tap's steps alternate with plain ones, because two processes differ by more than it costs.
    """
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=49_152,
        hidden_size=WIDTH,
        intermediate_size=1536,
        num_hidden_layers=layers,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
        use_cache=False,
        attn_implementation="eager" if way == EAGER else "sdpa",
    )
    adapters = LoraConfig(r=16, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"])
    model = get_peft_model(LlamaForCausalLM(config), adapters).train()
    embedded = torch.randn(1, image_tokens + ANSWER_TOKENS, WIDTH)
    answer, human = torch.randint(49_152, (ANSWER_TOKENS,)), torch.rand(1, image_tokens) ** 8
    rows, columns = slice(image_tokens, None), slice(image_tokens)

    def step(way: str) -> float:
        model.zero_grad()
        start = time.process_time()
        with pa.AttentionTap(model) if way == TAP else nullcontext() as tap:
            output = model(
                inputs_embeds=embedded, logits_to_keep=ANSWER_TOKENS, output_attentions=way == EAGER
            )
        loss = torch.nn.functional.cross_entropy(output.logits[0], answer)
        if way == TAP:
            loss = loss + pa.alignment_loss(tap.attention(rows, columns), human, "normalised")
        elif way == EAGER:
            attention = output.attentions[-1][:, :, rows, columns].mean(dim=(1, 2))
            loss = loss + pa.alignment_loss(attention, human, "normalised")
        loss.backward()
        return time.process_time() - start

    seconds = {way: step(way)}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # later steps only fragment the heap
    turns = {PLAIN: [], TAP: [PLAIN, TAP] * (2 if image_tokens > 1000 else 6), EAGER: [EAGER]}
    for turn in turns[way]:
        seconds[turn] = min(step(turn), seconds.get(turn, np.inf))
    gradients = [weight.grad.ravel() for weight in model.parameters() if weight.requires_grad]
    return seconds, peak / (1e9 if sys.platform == "darwin" else 1e6), torch.cat(gradients).numpy()


def main(layers: int = 30) -> None:
    for image_tokens in (576, 2048):
        print(f"{image_tokens} image tokens, {layers} layers")
        seconds, gb, gradients = {}, {}, {}
        for way in WAYS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                job = pool.submit(measure, way, image_tokens, layers)
                timed, gb[way], gradients[way] = job.result()
            seconds |= timed
        for way in WAYS:
            print(f"  {way:18} {seconds[way]:6.2f} CPU s {gb[way]:5.2f} GB")
        gaps = {way: np.linalg.norm(gradients[TAP] - gradients[way]) for way in (PLAIN, EAGER)}
        assert gaps[EAGER] < 0.01 * gaps[PLAIN]
        print(
            f"  against output_attentions: {seconds[EAGER] / seconds[TAP]:.2f}x as fast in "
            f"{gb[TAP] / gb[EAGER]:.0%} of the memory, with the same gradients\n"
            f"  against no alignment: {seconds[TAP] / seconds[PLAIN] - 1:+.1%} time, "
            f"{gb[TAP] / gb[PLAIN] - 1:+.1%} memory"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

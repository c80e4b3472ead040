"""Full-size HistGen on one CPU thread: 10,000 x 1024 features, 100 tokens, random weights.

The official code cannot be installed as a package, so its figures are stated ones from another
machine, and no line here is a same-run ratio. Each job has its own process, for its peak memory.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch

from pathattn_lib.models.histgen.model import HistGen
from pathattn_lib.models.histgen.settings import HistGenSettings
from pathattn_lib.slides.bag import Bag

STATED = {  # the official code's seconds and GiB
    "training step": (17.0, 6.3),
    "decoder-only LoRA step": (17.0, 6.3),
    "beam-3 report": (47.0, 1.7),
}


def measure(job: str) -> tuple[float, float]:
    """The best of three times in seconds, and the process's peak memory in GiB."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = HistGen(HistGenSettings()).train()
    model.decoder.head.bias.data[0] = -100  # never end early
    if job == "decoder-only LoRA step":
        from peft import LoraConfig, get_peft_model

        get_peft_model(model, LoraConfig(r=16, target_modules=model.lora_targets))
    bag = Bag(np.random.default_rng(0).standard_normal((10_000, 1024), np.float32))
    slides = [model.slide_input(bag)]
    answers = torch.randint(1, 4676, (1, 99)).tolist()
    optimiser = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], amsgrad=True)
    times = []
    for _ in range(3):
        start = time.process_time()
        if job == "beam-3 report":
            answers = model.write(slides, beams=3)
        else:
            (-model(slides, answers).log_probs.mean()).backward()
            optimiser.step()
            optimiser.zero_grad()
        times.append(time.process_time() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if job == "beam-3 report":
        check_cache(model, bag)
        assert len(answers[0]) == 100
    return min(times), peak / (2**30 if sys.platform == "darwin" else 2**20)


def check_cache(model: HistGen, bag: Bag) -> None:
    """Cached greedy decoding picks what a pass without any cache ranks first."""
    ids = model.eval().write([model.slide_input(bag)], beams=1)[0]
    with torch.no_grad():
        log_probs = model.log_probs(bag.features, [0, *ids])
    assert torch.allclose(log_probs[range(len(ids)), ids], log_probs.amax(dim=1), atol=1e-4)


def main() -> None:
    print("HistGen, one thread. Official figures are stated, not measured in this run.")
    for job, (stated_s, stated_gib) in STATED.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, gib = pool.submit(measure, job).result()
        print(
            f"{job:24} {seconds:6.2f} s {gib:5.2f} GiB   official {stated_s:.0f} s {stated_gib} GiB"
            f"   ({stated_s / seconds:.1f}x the speed, {gib / stated_gib:.0%} of the memory)"
        )


if __name__ == "__main__":
    main()

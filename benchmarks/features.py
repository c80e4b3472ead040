"""From a slide to features, beside the encoder alone on tensors that are already in memory.

python benchmarks/features.py [SLIDE]

Without a slide, two are drawn. One is a 10 mm practice slide, a pyramid at 20x as scanners write.
The other is the worst case: it is small and has a single level, so the whole of it is decoded
twice, once to find the tissue and once for the patches.
"""

import sys
import tempfile
import time

import numpy as np
import torch
from patches import best_of_three, drawn_slide
from transformers import AutoModel

import pathattn_lib as pa
from pathattn_lib.pretrained import best_device, load_pretrained
from pathattn_lib.slides.encoder import DEFAULT_ENCODER, load_encoder

PATCH_UM, OUT_PX, BATCH = 256, 112, 16


def compare(slide: pa.Slide, cache: str) -> None:
    network = load_encoder(DEFAULT_ENCODER)
    model = load_pretrained(AutoModel, DEFAULT_ENCODER).to(best_device())
    patches = slide.read_patches(*pa.patch_grid(slide, PATCH_UM), OUT_PX)
    pixels = torch.tensor((patches / 255 - network.mean) / network.std).float().permute(0, 3, 1, 2)

    @torch.inference_mode()
    def alone() -> np.ndarray:
        batches = pixels.to(best_device()).split(BATCH)
        return torch.cat([model(batch).pooler_output for batch in batches]).cpu().numpy()

    def encode(folder: str | None = None) -> np.ndarray:
        fresh = pa.open_slide(slide.path, slide.mpp)
        return pa.encode(fresh, patch_um=PATCH_UM, out_px=OUT_PX, cache=folder).features

    (alone_s, expected), (ours_s, features) = best_of_three(alone), best_of_three(encode)
    assert np.allclose(features, expected, atol=1e-2)
    print(
        f"{len(patches)} patches at {OUT_PX} px through {DEFAULT_ENCODER}: slide to features "
        f"{ours_s:.2f} s, the encoder alone {alone_s:.2f} s ({ours_s / alone_s - 1:+.0%})"
    )
    encode(cache)
    start = time.perf_counter()
    assert np.allclose(encode(cache), expected, atol=1e-2)
    print(f"opening the slide and a cache hit: {1000 * (time.perf_counter() - start):.0f} ms")


def main(slide: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if slide:
            return compare(pa.open_slide(slide), folder)
        counts = {"base": 0, "train": 0, "val": 0, "test": 0, "showcase": 1}
        practice = pa.practice_cohort(size="quick", counts=counts, folder=f"{folder}/practice")
        compare(practice.cases[0].slide(), folder)
        compare(drawn_slide(folder, 5120), folder)


if __name__ == "__main__":
    main(*sys.argv[1:])

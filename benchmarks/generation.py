"""A report with its visual support on the CPU, against `generate(output_attentions=True)`.

Both use SmolLM2-135M and write 64 tokens. All 30 layers need 6 GB for `output_attentions` at 2,048
image tokens; `python benchmarks/generation.py 8` keeps 8.
"""

import sys
import time

import numpy as np
import torch

import pathattn_lib as pa
from pathattn_lib.models.wsi_llava.prompt import IMAGE_ID

ANSWER_TOKENS, WIDTH = 64, 384


def ours(model: pa.WsiLlava, bag: pa.Bag) -> tuple[list[int], pa.Heatmap]:
    model.language_model.set_attn_implementation("sdpa")
    report = pa.generate(model, bag)
    return report.ids, report.support


@torch.no_grad()
def peer(model: pa.WsiLlava, bag: pa.Bag) -> tuple[list[int], pa.Heatmap]:
    language = model.language_model
    language.set_attn_implementation("eager")
    prompt = torch.tensor(model.prompter.prompt(None), device=model.device)
    at = int((prompt == IMAGE_ID).nonzero())
    text = language.get_input_embeddings()(prompt.clamp(min=0))
    image = model.projector(model.slide_input(bag).values.to(model.device))
    output = language.generate(
        inputs_embeds=torch.cat([text[:at], image, text[at + 1 :]])[None],
        max_new_tokens=ANSWER_TOKENS,
        do_sample=False,
        output_attentions=True,
        return_dict_in_generate=True,
    )
    rows = torch.stack([step[-1][0, :, -1, at : at + len(image)] for step in output.attentions])
    return output.sequences[0].tolist(), model.token_map(bag).to_heatmap(rows.mean(dim=(0, 1)))


def main(layers: int = 30) -> None:
    for tokens in (576, 2048):
        model = pa.WsiLlava.from_pretrained(
            feature_width=WIDTH, image_tokens=tokens, layers=layers, max_tokens=ANSWER_TOKENS
        ).place()
        features = np.random.default_rng(0).standard_normal((2 * tokens, WIDTH))
        bag = pa.Bag(features, np.stack(np.divmod(np.arange(2 * tokens), 64), axis=1) * 256, 256)
        seconds, results = {ours: np.inf, peer: np.inf}, {}
        for way in (ours, peer) * 2:
            start = time.process_time()
            results[way] = way(model, bag)
            seconds[way] = min(seconds[way], time.process_time() - start)
        assert results[ours][0] == results[peer][0]
        np.testing.assert_allclose(results[ours][1].values, results[peer][1].values, atol=1e-3)
        print(
            f"{tokens} image tokens, {layers} layers, {len(results[ours][0])} tokens written: "
            f"{seconds[ours]:.2f} CPU s against {seconds[peer]:.2f}, "
            f"{seconds[peer] / seconds[ours]:.2f}x as fast, with the same text and map"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

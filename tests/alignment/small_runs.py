"""Small models and runs for the training tests. As a script, it is the tests' other process."""

import os
import sys
from dataclasses import replace

import pytest
import torch

import pathattn_lib as pa
from pathattn_lib.alignment import loop
from pathattn_lib.alignment.examples import Examples
from pathattn_lib.alignment.objective import accumulate_gradients
from pathattn_lib.alignment.presets import new_model
from pathattn_lib.pretrained import this_process

RECIPE = pa.Recipe(
    precision="float32", epochs=3, batch_size=4, lora_dropout=0.1, augment=True, learning_rate=1e-2
)


def small_model(cohort, kind="histgen"):
    return new_model(kind, "smoke", cohort, cohort.split("train"), seed=0)


def gradients(model, cohort, indices, **settings):
    examples = Examples(model, cohort, cohort.split("train"), replace(RECIPE, **settings))
    model.eval().zero_grad()
    accumulate_gradients(model, [examples.get(i) for i in indices], replace(RECIPE, **settings))
    return torch.cat([w.grad.flatten() for w in model.parameters() if w.requires_grad])


def die_during_step(cohort, folder):
    def step(self, number, real=loop.Loop._step):
        return os._exit(9) if number == 3 else real(self, number)

    loop.CHECKPOINT_EVERY_S, loop.Loop._step = 0, step
    pa.fine_tune(small_model(cohort), cohort, RECIPE, folder=folder)


def share_batches(cohort, folder):
    process = this_process()
    assert process.num_processes == 2
    mine = range(5)[process.process_index :: 2]
    torch.save(gradients(small_model(cohort), cohort, mine), f"{folder}/{process.process_index}.pt")
    pa.fine_tune(small_model(cohort), cohort, batch_size=5, epochs=2, folder=f"{folder}/runs")
    with pytest.raises(pa.InputError, match="processes differ"):
        pa.fine_tune(small_model(cohort), cohort, seed=process.process_index, folder=folder)
    os.environ["PATHATTN_DATA"] = folder
    table = pa.Study(cohort, small_model(cohort), size="smoke").results("zero_shot")
    table.to_csv(f"{folder}/{process.process_index}.csv")


def reload(cohort, *folders):
    for folder in folders:
        print(ascii(pa.generate(pa.load_run(folder).model, cohort.bag(cohort.cases[0])).text))


if __name__ == "__main__":
    globals()[sys.argv[1]](pa.open_cohort(sys.argv[2]), *sys.argv[3:])

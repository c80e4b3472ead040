"""`fine_tune`: train a report model on a cohort, once for each choice of model, data and recipe."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from accelerate.utils import gather_object
from filelock import FileLock
from peft import LoraConfig, PeftModel, get_peft_model

from pathattn_lib.alignment import runs
from pathattn_lib.alignment.examples import Examples
from pathattn_lib.alignment.loop import Loop
from pathattn_lib.alignment.recipe import Recipe
from pathattn_lib.cohorts.cohort import Case, Cohort
from pathattn_lib.errors import InputError
from pathattn_lib.models.report_model import ReportModel
from pathattn_lib.pretrained import this_process
from pathattn_lib.storage import NO_ROOM, atomic, clear_partials, data_folder, fingerprint

Watch = Callable[[str, pd.DataFrame], None]
RECORDED_PACKAGES = ("pathattn", "torch", "transformers", "peft", "accelerate", "numpy")


def fine_tune(
    model: ReportModel,
    cohort: Cohort,
    recipe: Recipe | None = None,
    *,
    cases: list[Case] | None = None,
    folder: str | Path | None = None,
    name: str = "Training",
    watch: Watch | None = None,
    **settings: Any,
) -> runs.Run:
    """Train `model`, in place, on the cohort's train split or on `cases`.

    `settings` are fields of `Recipe`. The run is kept in `folder` (default `data/runs`): the same
    call resumes it or reloads its result, and any other model, data or setting starts a new one.
    `watch(name, history)` is called every few seconds. Under `accelerate launch`, the processes
    share each batch.

    >>> run = pa.fine_tune(model, cohort, loss="paper", epochs=3)
    >>> report = pa.generate(model, cohort.bag(case))
    """
    recipe = replace(recipe or Recipe(), **settings)
    cases = cohort.split("train") if cases is None else cases
    if not cases:
        raise InputError(f"Cohort '{cohort.name}' has no train cases. Set splits in cases.csv.")
    validation = cohort.split("val") if recipe.select else []
    process = this_process()
    model.to(process.device).merge_adapters().place()
    if recipe.lora_rank is None:
        model.float()  # 16 bits would round most updates away
    record = {
        "version": runs.FORMAT_VERSION,
        "base": model.fingerprint(),
        "data": fingerprint([[case.fingerprint for case in part] for part in (cases, validation)]),
        "recipe": asdict(recipe),
    }
    digest = fingerprint(record, version("pathattn"))
    if len(set(gather_object([digest]))) > 1:
        raise InputError(
            "The launched processes differ in their model, cases or settings. Build the model with "
            "the same seed in each, and give all of them the same cohort folder."
        )
    run_folder = Path(folder or data_folder() / "runs").expanduser() / f"{model.protocol}-{digest}"
    show = partial(watch or (lambda name, history: None), name)

    lock = FileLock(run_folder / ".lock") if process.is_main_process else nullcontext()
    with _disk_faults_named(run_folder), lock:
        if process.is_main_process:
            clear_partials(run_folder)
        process.wait_for_everyone()
        if (run_folder / "result").is_dir():
            runs.restore_weights(model, run_folder, recipe)
        else:
            if process.is_main_process:
                _record(model, run_folder, record | {"cohort": cohort.name, "note": cohort.note})
            with torch.random.fork_rng([process.device] if process.device.type == "cuda" else []):
                _train(model, cohort, (cases, validation), recipe, run_folder, name, show)
        process.wait_for_everyone()
        (run_folder / "checkpoint.pt").unlink(missing_ok=True)

    run = runs.finished_run(model, run_folder, recipe)
    show(run.history)
    if recipe.loss and not run.aligned_cases:
        warnings.warn(
            f"The model was trained on text alone: none of the {len(cases)} training cases has "
            "both a reading with a positive point and enough patches for two image tokens. "
            "`pathattn check` looks for faults in the readings; loss=None silences this.",
            stacklevel=2,
        )
    return run


@contextmanager
def _disk_faults_named(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise InputError(
            f"There is no room to write {folder}. Free some space and repeat the call, which "
            "resumes from the last checkpoint; or pass another `folder`."
        ) from error


def _record(model: ReportModel, folder: Path, record: dict[str, Any]) -> None:
    versions = {package: version(package) for package in RECORDED_PACKAGES}
    with atomic(folder / "run.json") as scratch:
        scratch.write_text(json.dumps(record | {"versions": versions}, indent=2), encoding="utf-8")
    if record["recipe"]["lora_rank"] is not None:
        base = runs.base_folder(folder, record["base"])
        base.parent.mkdir(exist_ok=True)
        with FileLock(base.parent / ".lock"):
            clear_partials(base.parent)
            if not base.is_dir():
                with atomic(base) as scratch:
                    model.save(scratch)


def _train(
    model: ReportModel,
    cohort: Cohort,
    cases: tuple[list[Case], list[Case]],
    recipe: Recipe,
    folder: Path,
    name: str,
    show: Callable[[pd.DataFrame], None],
) -> None:
    process = this_process()
    train = Examples(model, cohort, cases[0], recipe)
    validation = Examples(model, cohort, cases[1], replace(recipe, loss=None, control=None))
    torch.manual_seed(recipe.seed)
    adapted = _choose_weights(model, recipe)
    start = {} if adapted else {k: w.to("cpu", copy=True) for k, w in model.state_dict().items()}
    model.set_gradient_checkpointing(recipe.gradient_checkpointing)
    try:
        history = Loop(model, train, validation, recipe).run(folder / "checkpoint.pt", name, show)
        if process.is_main_process:
            _save_result(model, adapted, history, folder)
    except BaseException:
        # Back to the start, so that repeating an interrupted cell finds this run's checkpoint.
        if adapted is None:
            model.load_state_dict(start)
        else:
            adapted.base_model.disable_adapter_layers()
            model.merge_adapters()
        raise
    finally:
        model.set_gradient_checkpointing(False)


def _save_result(
    model: ReportModel, adapted: PeftModel | None, history: pd.DataFrame, folder: Path
) -> None:
    with atomic(folder / "result") as result:
        result.mkdir()
        history.to_csv(result / "history.csv", index=False)
        if adapted is None:
            model.save(result / "model")
        else:
            adapted.save_pretrained(str(result / "adapter"), save_embedding_layers=False)


def _choose_weights(model: ReportModel, recipe: Recipe) -> PeftModel | None:
    if recipe.lora_rank is None:
        model.requires_grad_(True)
        return None
    in_full = [*model.trained_in_full, *(model.encoder_parts if recipe.adapts_encoder else ())]
    config = LoraConfig(
        r=recipe.lora_rank,
        lora_alpha=2 * recipe.lora_rank,
        lora_dropout=recipe.lora_dropout,
        target_modules=model.lora_targets,
        modules_to_save=in_full or None,
    )
    return get_peft_model(model, config)

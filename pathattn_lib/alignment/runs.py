"""A training run on disk.

runs/<model>-<digest>/run.json        settings, versions and data; the digest is made of these
                      checkpoint.pt   only while the run is unfinished
                      result/         history.csv, and adapter/ (peft's layout) or model/
runs/bases/<fingerprint>/             the model that adapters were trained on, shared by its runs
"""

import json
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from peft import PeftModel

from pathattn_lib.alignment.recipe import Recipe
from pathattn_lib.errors import InputError
from pathattn_lib.models.report_model import ReportModel
from pathattn_lib.models.saved import load_model
from pathattn_lib.storage import check_version

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Run:
    """A trained model. `history` has a row per step, with its losses and numbers of cases."""

    model: ReportModel = field(repr=False)
    folder: Path
    recipe: Recipe
    history: pd.DataFrame

    @property
    def aligned_cases(self) -> int:
        """How many training cases had a usable map."""
        return int(self._last_epoch["aligned_cases"].sum())

    @property
    def text_only_cases(self) -> int:
        """How many had no reading, an empty map or a single token, and so taught text alone."""
        return int(self._last_epoch["cases"].sum()) - self.aligned_cases

    @property
    def _last_epoch(self) -> pd.DataFrame:
        return self.history[self.history["epoch"] == self.recipe.epochs]

    def __repr__(self) -> str:
        return (
            f"Run {self.folder.name}: {len(self.history)} steps; {self.aligned_cases} cases "
            f"aligned, {self.text_only_cases} on text alone"
        )


def load_run(folder: str | Path) -> Run:
    """Reload what `fine_tune` saved.

    >>> report = pa.generate(pa.load_run(folder).model, bag)
    """
    folder = Path(folder)
    if not (folder / "run.json").is_file():
        raise InputError(f"{folder} is not a run: it has no run.json. Pass a Run's `folder`.")
    record = json.loads((folder / "run.json").read_text(encoding="utf-8"))
    check_version(folder / "run.json", record.get("version"), FORMAT_VERSION)
    if not (folder / "result").is_dir():
        raise InputError(f"{folder} is unfinished. Repeat its fine_tune call, which resumes it.")
    recipe = Recipe(**record["recipe"])
    if recipe.lora_rank is None:
        model = load_model(folder / "result" / "model")
    else:
        base = base_folder(folder, record["base"])
        if not base.is_dir():
            raise InputError(
                f"The adapters in {folder} need their base model, and {base} is missing. "
                "Copy that folder too when you move a run."
            )
        model = load_model(base)
        restore_weights(model, folder, recipe)
    return finished_run(model, folder, recipe)


def base_folder(run: Path, fingerprint: str) -> Path:
    return run.parent / "bases" / fingerprint


def restore_weights(model: ReportModel, folder: Path, recipe: Recipe) -> None:
    """Turn the model that a finished run started from into its result."""
    if recipe.lora_rank is None:
        model.load_state_dict(load_model(folder / "result" / "model").state_dict())
    else:
        PeftModel.from_pretrained(model, str(folder / "result" / "adapter"))


def finished_run(model: ReportModel, folder: Path, recipe: Recipe) -> Run:
    model.place().requires_grad_(False).eval()
    return Run(model, folder, recipe, pd.read_csv(folder / "result" / "history.csv"))

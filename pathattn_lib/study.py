"""The paper's experiment: base models, their fine-tuned arms, and their tables."""

import copy
import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import mode
from typing import Any

import pandas as pd
import torch
from accelerate.utils import gather_object

from pathattn_lib.alignment.evaluation import centre_scores, evaluate, flat_scores, reader_scores
from pathattn_lib.alignment.presets import new_model, preset
from pathattn_lib.alignment.runs import Run
from pathattn_lib.alignment.training import Watch, fine_tune
from pathattn_lib.cohorts.cohort import Case, Cohort
from pathattn_lib.errors import InputError
from pathattn_lib.models.report_model import ReportModel
from pathattn_lib.pretrained import this_process
from pathattn_lib.reports.extract import extract_findings
from pathattn_lib.reports.findings import FINDINGS, Findings
from pathattn_lib.scores.findings import finding_metrics
from pathattn_lib.scores.metric import Metric
from pathattn_lib.scores.table import ArmScores, ScoreTable, score_table
from pathattn_lib.scores.text import text_metrics
from pathattn_lib.storage import atomic, data_folder, fingerprint

FINE_TUNED: dict[str, dict[str, Any]] = {
    "unaligned": {"loss": None},
    "paper": {"loss": "paper"},
    "all_layers": {"loss": "paper", "layers": "all"},
    "paper_tuned": {"loss": "paper", "weight": 10.0},  # λ chosen on validation cases, as for ours
    "normalised": {"loss": "normalised"},
    "ours": {"loss": "findings"},
    "ours_off": {"loss": "findings", "weight": 0.0},
    "shuffled": {"loss": "findings", "control": "shuffled"},
    "uniform": {"loss": "findings", "control": "uniform"},
}
RASTER = ("zero_shot", "unaligned", "paper", "all_layers", "paper_tuned")  # the paper's order
CONTROLS = ("paper_tuned", "ours_off", "shuffled", "uniform")
ARMS = tuple(arm for arm in ("zero_shot", *FINE_TUNED) if arm not in CONTROLS)
MAP_BASELINES = {"flat": flat_scores, "centre": centre_scores, "readers": reader_scores}


class Study:
    """The arms of one model on one cohort. Each is trained when first needed, and kept on disk.

    `model` is "histgen" or "wsi_llava", which is trained from scratch on the base cases, once for
    each patch order. Or it is a model that is trained already, such as an official checkpoint,
    which keeps its own order. The arms get the same cases and steps. `settings` change their
    `Recipe`.

    >>> study = pa.Study(cohort, "histgen", size="quick")
    >>> study.scores("val").compare("ours", "unaligned")
    """

    def __init__(
        self,
        cohort: Cohort,
        model: str | ReportModel,
        *,
        size: str = "quick",
        seed: int = 0,
        watch: Watch | None = None,
        **settings: Any,
    ) -> None:
        if fixed := sorted(settings.keys() & {"loss", "layers", "control"}):
            raise InputError(f"Each arm sets its own {fixed[0]}. To choose it, use pa.fine_tune.")
        self.cohort, self.size, self.seed, self.watch = cohort, size, int(seed), watch
        self._given = None if isinstance(model, str) else model
        self.kind = model if isinstance(model, str) else model.protocol
        self.recipe = replace(preset(self.kind, size).arms, seed=seed, **settings)
        self.base_cases, self.train_cases = self._divide()
        self._bases: dict[str, ReportModel] = {}

    @property
    def read_slides(self) -> int:
        """How many of the slides that the arms train on have readings."""
        return sum(case.has_readings for case in self.train_cases)

    def base(self, order: str = "hilbert") -> ReportModel:
        """A fresh copy of the model that arms start from, trained without attention."""
        base = self._base(order)
        on_cpu = {  # so that a base which is on a GPU is not there twice
            id(weight): torch.nn.Parameter(weight.data.to("cpu", copy=True), weight.requires_grad)
            for weight in base.parameters()
        }
        return copy.deepcopy(base, on_cpu).cpu()

    def run(self, arm: str) -> Run:
        """Fine-tune one arm, or reload it."""
        if arm not in FINE_TUNED:
            raise InputError(f"'{arm}' is no fine-tuned arm. Choose from {list(FINE_TUNED)}.")
        recipe = replace(self.recipe, **FINE_TUNED[arm])
        model = self.base(_order(arm))
        return fine_tune(
            model, self.cohort, recipe, cases=self.train_cases, name=arm, watch=self.watch
        )

    def arm(self, name: str) -> ReportModel:
        """The trained model of one of `ARMS` or `CONTROLS`."""
        return self.base(_order(name)) if name == "zero_shot" else self.run(name).model

    def with_readings(self, slides: int | None = None, expertise: str = "") -> "Study":
        """This study, had only the first `slides` training slides with readings been read.

        With `expertise`, each of them keeps one reader of that level. Every report is still
        trained on, and the test cases keep all of their readers.
        """
        fewer = copy.copy(self)
        cases = [case.read_by(expertise) if expertise else case for case in self.train_cases]
        read = set([case for case in cases if case.has_readings][:slides])
        fewer.train_cases = [case if case in read else case.read_by(None) for case in cases]
        return fewer

    def results(self, arm: str, split: str = "val") -> pd.DataFrame:
        """A row per case: the generated report, its map's scores and its faithfulness."""
        self._cases(split)  # refused before any training
        model = self.arm(arm)
        return self._kept(model.fingerprint(), split, partial(evaluate, model, self.cohort))

    def arm_scores(
        self,
        split: str = "val",
        arms: Sequence[str] = ARMS,
        protocol: str | None = None,
        *,
        baselines: bool = True,
    ) -> list[ArmScores]:
        """The arms' scores case by case, with the baselines. Pool seeds with `score_table`."""
        tables = {arm: self.results(arm, split) for arm in arms}
        for name, score in MAP_BASELINES.items() if baselines else ():
            tables[name] = self._kept(name, split, partial(score, self.cohort))
        cases = self._cases(split)
        references = worded = [case.report for case in cases]
        if (protocol := protocol or self.kind) == "histgen":  # as the model's tokenizer writes them
            base = self._base(_order(arms[0]))
            worded = [base.detokenize(base.tokenize(text))[0] for text in references]
        metrics: dict[str, dict[str, Metric]] = {}
        for arm, table in tables.items():
            metrics[arm] = {}
            if "report" in table:
                written = table["report"].tolist()
                metrics[arm] |= text_metrics(written, worded, protocol)
                metrics[arm] |= finding_metrics(written, references, findings=self.cohort.findings)
            for name, values in table.drop(columns="report", errors="ignore").items():
                metrics[arm][str(name)] = Metric.mean(values)
        if baselines:
            metrics["commonest"] = self._commonest(references)
        patients = [case.patient for case in cases]
        return [
            ArmScores(arm, self.seed, patients, counted)
            for arm, found in metrics.items()
            if (counted := {name: m for name, m in found.items() if m.counted.any()})
        ]

    def scores(
        self, split: str = "val", arms: Sequence[str] = ARMS, protocol: str | None = None
    ) -> ScoreTable:
        """Every metric of the arms, and of four baselines.

        `commonest` always gives the training cases' commonest findings, `flat` is an even
        map over the tissue, `centre` is a Gaussian with the tissue's own mean and covariance, and
        `readers` scores each reader against the others.
        """
        return pooled_scores([self], split, lambda study: study.arm_scores(split, arms, protocol))

    def _base(self, order: str) -> ReportModel:
        if self._given is not None:
            return self._given
        if order not in self._bases:
            cases, name = self.base_cases, f"{order} base"
            model = new_model(self.kind, self.size, self.cohort, cases, self.seed, order)
            recipe = replace(preset(self.kind, self.size).base, loss=None, seed=self.seed)
            fine_tune(model, self.cohort, recipe, cases=cases, name=name, watch=self.watch)
            self._bases[order] = model.merge_adapters().cpu()
        return self._bases[order]

    def _divide(self) -> tuple[list[Case], list[Case]]:
        """A cohort with no base split lends its unread training patients, and at least half."""
        base, train = self.cohort.split("base"), self._cases("train")
        if base or self._given is not None:
            return base, train
        patients = sorted({case.patient for case in train}, key=fingerprint)
        read = {case.patient for case in train if case.has_readings}
        patients.sort(key=lambda patient: patient in read)
        unread = len(patients) - len(read) if read else 0
        lent = set(patients[: max(unread, len(patients) // 2)])
        if not lent:
            raise InputError("A study needs two training patients or more. Add cases to cases.csv.")
        return [c for c in train if c.patient in lent], [c for c in train if c.patient not in lent]

    def _cases(self, split: str) -> list[Case]:
        if cases := self.cohort.split(split):
            return cases
        raise InputError(f"Cohort '{self.cohort.name}' has no {split} cases. See cases.csv.")

    def _commonest(self, references: list[str]) -> dict[str, Metric]:
        seen = [extract_findings(case.report) for case in self.base_cases + self.train_cases]
        scores = [found.gleason for found in seen if found.gleason]
        others: dict[str, Any] = {
            name: mode(bool(getattr(found, name)) for found in seen) for name in FINDINGS[1:]
        }
        guess = Findings(mode(scores) if scores else None, **others)
        return finding_metrics(
            [""] * len(references),
            references,
            lambda text: extract_findings(text) if text else guess,
            findings=self.cohort.findings,
        )

    def _kept(
        self, key: Any, split: str, compute: Callable[[list[Case]], pd.DataFrame]
    ) -> pd.DataFrame:
        cases = self._cases(split)
        digest = fingerprint(key, [case.fingerprint for case in cases], _code_digest())
        path: Path = data_folder() / "results" / f"{digest}.json"
        process = this_process()
        if not all(gather_object([path.exists()])):
            share = compute(cases[process.process_index :: process.num_processes])
            table = pd.concat(gather_object([share])).loc[[case.slide_id for case in cases]]
            if process.is_main_process:
                with atomic(path) as scratch:
                    scratch.write_text(json.dumps(table.to_dict("list")), encoding="utf-8")
            process.wait_for_everyone()
        index = pd.Index([case.slide_id for case in cases], name="slide_id")
        return pd.DataFrame(json.loads(path.read_text(encoding="utf-8")), index)


def pooled_scores(
    studies: Sequence[Study], split: str, scores: Callable[[Study], list[ArmScores]]
) -> ScoreTable:
    """One table of a study for each seed. Patients of different cohorts are different people."""
    first, found = studies[0], []
    apart = len({study.cohort.folder for study in studies}) > 1
    for study in studies:
        prefix = f"{study.seed}/" * apart
        found += [replace(a, patients=[prefix + p for p in a.patients]) for a in scores(study)]
    everywhere = Counter((arm.arm, name) for arm in found for name in arm.metrics)
    found = [  # a seed whose reports state no finding has no sentence scores, and so none has
        replace(
            a, metrics={k: m for k, m in a.metrics.items() if everywhere[a.arm, k] == len(studies)}
        )
        for a in found
    ]
    note = f"{first.kind}, {first.size} size, {split} split."
    if apart:
        note += f" Each of {len(studies)} seeds has a cohort of its own. The first:"
    return score_table(found, note=f"{note} {first.cohort.note}".strip())


def _order(arm: str) -> str:
    return "raster" if arm in RASTER else "hilbert"


@cache
def _code_digest() -> str:
    """A checkout's version number stays the same when the way that it scores changes."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return fingerprint([path.read_text(encoding="utf-8") for path in files])

"""Results tables: every figure with its n and its 95% interval, and arms compared in pairs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.scores import layout
from pathattn_lib.scores.intervals import Sample, across_cohorts, difference, estimate
from pathattn_lib.scores.metric import Metric
from pathattn_lib.spreadsheets import write_table
from pathattn_lib.storage import atomic

COLUMNS = ["arm", "metric", "mean", "low", "high", "n", "patients", "seeds"]
_RANGES = {"kl": (0, math.inf), "cc": (-1, 1)} | dict.fromkeys(
    ("bleu", "meteor", "rouge", "auc", "sim"), (0, 1)
)


@dataclass(frozen=True, eq=False)
class ArmScores:
    """One arm trained with one seed. `patients` names the patient of each case."""

    arm: str
    seed: int
    patients: list[str]
    metrics: dict[str, Metric]


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """`frame` has a row per arm and metric: mean, low, high, n (cases), patients and seeds."""

    frame: pd.DataFrame
    note: str = ""
    scores: Sequence[ArmScores] = field(default=(), repr=False)
    draws: int = 1000

    def select(
        self, metrics: Sequence[str] | None = None, arms: Sequence[str] | None = None
    ) -> ScoreTable:
        """These metrics and arms, in this order. Those that the table lacks are left out."""
        frame = self.frame
        for column, wanted in (("metric", metrics), ("arm", arms)):
            if wanted is not None:
                names = [wanted] if isinstance(wanted, str) else list(wanted)
                if not frame[column].isin(names).any():
                    raise InputError(
                        f"The table has no {column} among {names}. "
                        f"Choose from {list(frame[column].unique())}."
                    )
                rank = frame[column].map({name: place for place, name in enumerate(names)})
                frame = frame.loc[rank.dropna().sort_values(kind="stable").index]
        return replace(self, frame=frame.reset_index(drop=True))

    def compare(self, arm: str, baseline: str) -> ScoreTable:
        """`arm` less `baseline`, patient by patient. An interval that spans 0 shows no effect."""
        runs = _by_arm(self.scores)
        for name in (arm, baseline):
            if name not in runs:
                raise InputError(f"No cases were scored for '{name}'. Choose from {list(runs)}.")
        rows = []
        for metric in self.frame["metric"].unique():
            if all(metric in runs[name][0].metrics for name in (arm, baseline)):
                label = f"{arm} − {baseline}"
                rows.append(_row(label, metric, [runs[arm], runs[baseline]], self.draws))
        return ScoreTable(pd.DataFrame(rows, columns=COLUMNS), self.note)

    def beside(self, other: ScoreTable) -> ScoreTable:
        """This table with the rows of another, such as the published ones, under it."""
        if shared := set(self.frame["arm"]) & set(other.frame["arm"]):
            raise InputError(f"Both tables have the arms {sorted(shared)}. Select others first.")
        frame = pd.concat([self.frame, other.frame], ignore_index=True)
        notes = dict.fromkeys([self.note, other.note])
        return replace(self, frame=frame, note=" ".join(notes).strip())

    def to_csv(self, path: str | Path) -> None:
        """A row per figure, unrounded, each with the table's note."""
        write_table(self.frame.assign(note=self.note), Path(path))

    def to_markdown(self, path: str | Path | None = None) -> str:
        return _written(layout.markdown(self.frame, self.note), path)

    def to_latex(self, path: str | Path | None = None) -> str:
        """A `table` environment that needs the booktabs package."""
        return _written(layout.latex(self.frame, self.note), path)

    def _repr_html_(self) -> str:
        return layout.html(self.frame, self.note)

    def __repr__(self) -> str:
        return layout.plain(self.frame, self.note)


def score_table(scores: Sequence[ArmScores], *, note: str = "", draws: int = 1000) -> ScoreTable:
    """Each arm's mean over seeds, with an interval from resampling patients and seeds.

    >>> table = score_table([ArmScores("aligned", 0, patients, metrics), ...])
    >>> table.compare("aligned", "plain")
    """
    rows = [
        _row(arm, metric, [runs], draws)
        for arm, runs in _by_arm(scores).items()
        for metric in runs[0].metrics
    ]
    return ScoreTable(pd.DataFrame(rows, columns=COLUMNS), note, tuple(scores), draws)


def _by_arm(scores: Sequence[ArmScores]) -> dict[str, list[ArmScores]]:
    arms = defaultdict(list)
    for run in scores:
        arms[run.arm].append(run)
    for arm, runs in arms.items():
        runs.sort(key=lambda run: run.seed)
        if len({run.seed for run in runs}) < len(runs):
            raise InputError(f"The arm '{arm}' has a seed twice. Give each run its own seed.")
        for run in runs:
            if run.metrics.keys() != runs[0].metrics.keys():
                raise InputError(f"The seeds of '{arm}' have different metrics. Score them alike.")
            for name, metric in run.metrics.items():
                if len(metric.stats) != len(run.patients):
                    raise InputError(
                        f"'{arm}' has {len(metric.stats)} cases of {name} and {len(run.patients)} "
                        "patients. Name the patient of every case."
                    )
    return dict(arms)


def _row(label: str, name: str, arms: list[list[ArmScores]], draws: int) -> tuple:
    """One arm's figure, or the difference of two, over the cases that all of their runs count."""
    groups = [_samples(name, group) for group in _by_cohort(arms)]
    counted = [group for group in groups if group is not None]
    seeds = max(map(len, arms))
    if not counted:
        return label, name, math.nan, math.nan, math.nan, 0, 0, seeds
    samples, cases = zip(*counted, strict=True)
    first, *second = samples[0]
    if len(samples) > 1:
        mean, low, high = across_cohorts(samples, draws)
    else:
        mean, low, high = difference(first, second[0], draws) if second else estimate(first, draws)
    least, most = (0, 1) if first.metric.is_share else _range(name)
    limits = (least - most, most - least) if second else (least, most)
    patients = sum(each[0].patients for each in samples)
    seeds = len(samples) if len(groups) > 1 else seeds
    return label, name, mean, *np.clip([low, high], *limits), sum(cases), patients, seeds


def _by_cohort(arms: list[list[ArmScores]]) -> list[list[list[ArmScores]]]:
    """The arms seed by seed if no two seeds share a patient, and otherwise all together."""
    patients = [set(run.patients) for run in arms[0]]
    apart = sum(map(len, patients)) == len(set().union(*patients))
    if apart and len({tuple(run.seed for run in arm) for arm in arms}) == 1:
        return [[[run] for run in runs] for runs in zip(*arms, strict=True)]
    return [arms]


def _samples(name: str, arms: list[list[ArmScores]]) -> tuple[list[Sample], int] | None:
    """Each arm's statistics by patient, and the number of cases. None if they share no patient."""
    runs = [run for arm in arms for run in arm]
    counted = {run: run.metrics[name].counted for run in runs}
    if all(list(run.patients) == list(runs[0].patients) for run in runs):
        by_all: np.ndarray = np.logical_and.reduce(list(counted.values()))
        counted = dict.fromkeys(runs, by_all)
    present = [set(np.asarray(run.patients)[counted[run]].tolist()) for run in runs]
    patients = pd.Index(sorted(set.intersection(*present)))
    if patients.empty:
        return None

    sums = {}
    for run in runs:
        patient, stats = patients.get_indexer(run.patients), run.metrics[name].stats
        kept = counted[run] & (patient >= 0)
        sums[run] = np.zeros((len(patients), stats.shape[1]))
        np.add.at(sums[run], patient[kept], stats[kept])
    samples = [
        Sample(
            arm[0].metrics[name],
            np.stack([sums[run] for run in arm]),
            tuple(run.seed for run in arm),
        )
        for arm in arms
    ]
    return samples, int(kept.sum())


def _range(name: str) -> tuple[float, float]:
    return _RANGES.get(name.split("_")[0], (-math.inf, math.inf))


def _written(text: str, path: str | Path | None) -> str:
    if path is not None:
        with atomic(Path(path)) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return text

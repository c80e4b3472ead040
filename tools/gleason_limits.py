"""What limits Gleason accuracy in the study of docs/results.md? Run it after `pathattn reproduce`.

    python tools/gleason_limits.py [TILES]

Unlike any arm of the study, the probe and the tumour-only model are given the masks.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pathattn_lib as pa
from pathattn_lib.alignment.support import generate_many
from pathattn_lib.paper_tables import RESULT_COLUMNS

SEEDS = 5


def patch_classes(cohort: pa.Cohort, case: pa.Case) -> np.ndarray:
    """The pattern at each patch's centre, and 2 for anything else."""
    mask = case.mask()
    return pa.Heatmap(mask.labels, mask.rect).at(cohort.bag(case).centres()).clip(2)


def tumour_only(cohort: pa.Cohort) -> pa.Cohort:
    """The same cases with every patch but the tumour's taken out: attention that never errs."""
    folder = cohort.folder.with_name(f"{cohort.folder.name}-tumour")
    cases = [case for case in cohort if case.split != "val"]
    for case in cases:
        if not (path := folder / f"{case.slide_id}.h5").exists():
            bag = cohort.bag(case).take(np.flatnonzero(patch_classes(cohort, case) > 2))
            pa.save_bag(replace(bag, name=case.slide_id), path)
    rows = [(case.slide_id, case.split, case.report, f"{case.slide_id}.h5") for case in cases]
    table = pd.DataFrame(rows, columns=["slide_id", "split", "report", "features"])
    table.to_csv(folder / "cases.csv", index=False)
    return pa.open_cohort(folder)


def graded(model: pa.HistGen, cohort: pa.Cohort, split: str) -> dict[str, pa.Metric]:
    cases = cohort.split(split)
    reports = generate_many(model, map(cohort.bag, cases))
    said = np.array([pa.extract_findings(report.text).gleason or (0, 0) for report in reports])
    true = np.array([pa.extract_findings(case.report).gleason for case in cases])
    return {
        "acc_gleason": pa.Metric.share((said == true).all(axis=1)),
        "acc_either_order": pa.Metric.share((np.sort(said) == np.sort(true)).all(axis=1)),
    }


def probed(cohort: pa.Cohort) -> dict[str, dict[str, pa.Metric]]:
    """A linear classifier of single patches, on the slides that it saw and on the test slides."""
    seen, test = cohort.split("base") + cohort.split("train"), cohort.split("test")
    pairs = {case: (cohort.bag(case).features, patch_classes(cohort, case)) for case in seen + test}
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    probe.fit(*map(np.concatenate, zip(*map(pairs.get, seen), strict=True)))
    return {
        name: {"acc_patch": pa.Metric.mean([probe.score(*pairs[case]) for case in cases])}
        for name, cases in {"probe, training slides": seen, "probe": test}.items()
    }


def main(tiles: str | None = None) -> None:
    scores = []
    for seed in range(SEEDS):
        cohort = pa.practice_cohort(tiles, size="pilot", seed=seed + 1, counts={"showcase": 0})
        off = pa.Study(cohort, "histgen", size="pilot", seed=seed).arm("ours_off")
        cut = pa.Study(tumour_only(cohort), "histgen", size="pilot", seed=seed)
        oracle = pa.fine_tune(cut.base(), cut.cohort, cut.recipe, loss=None, adapt_encoder=True)
        arms = probed(cohort) | {
            "ours_off": graded(off, cohort, "test"),
            "ours_off, training slides": graded(off, cohort, "train"),
            "tumour only": graded(oracle.model, cut.cohort, "test"),
        }
        for arm, metrics in arms.items():
            cases = len(next(iter(metrics.values())).stats)
            scores.append(pa.ArmScores(arm, seed, [f"{seed}/{n}" for n in range(cases)], metrics))
    table = pa.score_table(scores, note=cohort.note)
    table = table.beside(table.compare("tumour only", "ours_off"))
    print(table)
    frame = table.frame.assign(cohort=cohort.name, model="histgen", arm="limit: " + table.frame.arm)
    path = pa.data_folder() / "tables" / cohort.name / "limits-results.csv"
    frame[RESULT_COLUMNS].to_csv(path, index=False, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])

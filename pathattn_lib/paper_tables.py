"""The paper's three tables and its figures, over several seeds, as files."""

from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from pathattn_lib.alignment.support import generate
from pathattn_lib.cohorts.cohort import Cohort
from pathattn_lib.errors import InputError
from pathattn_lib.planning import planning_gains
from pathattn_lib.pretrained import this_process
from pathattn_lib.scores.maps import MAP_METRICS
from pathattn_lib.scores.published import published_ablation
from pathattn_lib.scores.table import ScoreTable
from pathattn_lib.spreadsheets import write_table
from pathattn_lib.storage import atomic
from pathattn_lib.study import ARMS, CONTROLS, Study, pooled_scores
from pathattn_lib.views.panels import plot_comparison
from pathattn_lib.views.score_plots import plot_scores

OF_MAPS = (*MAP_METRICS, "sentence_nss", "sentence_lead", "faithfulness")
PLOTTED = ("nss", "sentence_nss", "acc_gleason")
PAIRS = (
    *((arm, "unaligned") for arm in ("paper", "normalised", "ours")),
    *(("ours", arm) for arm in ("paper", "normalised", *CONTROLS)),
)
RESULT_COLUMNS = ["cohort", "model", "arm", "metric", "mean", "low", "high", "n"]


def reproduce(
    cohorts: Sequence[Cohort], model: str, *, size: str, folder: Path, plan: bool = True
) -> ScoreTable:
    """Train and test every arm with a seed for each of `cohorts`, which may be all the same.

    The results are written to `folder`. A second call resumes.
    """
    studies = [Study(cohort, model, size=size, seed=seed) for seed, cohort in enumerate(cohorts)]
    for study in {study.cohort: study for study in studies}.values():
        _encode(study)
    arms = [*ARMS, *CONTROLS]
    if any(study.read_slides == 1 for study in studies):  # there is no other slide's map to borrow
        arms.remove("shuffled")
    table = pooled_scores(studies, "test", lambda study: study.arm_scores("test", arms))
    gains = reduce(ScoreTable.beside, (table.compare(*pair) for pair in PAIRS if pair[1] in arms))
    plans = planning_gains(studies, "test") if plan else {}
    figures = {"visual-support": _one_slide(studies[0])}
    figures |= {"arms": _plot({model: table}), "planning": _plot(plans)}
    if this_process().is_main_process:
        for name, part in (*_tables(table, model), ("paired-gains", gains)):
            part.to_csv(folder / f"{model}-{name}.csv")
            part.to_markdown(folder / f"{model}-{name}.md")
            part.to_latex(folder / f"{model}-{name}.tex")
        frames = [table.frame, gains.frame]
        frames += [t.frame.assign(arm=f"{title}: " + t.frame["arm"]) for title, t in plans.items()]
        results = pd.concat(frames).assign(cohort=cohorts[0].name, model=model)
        write_table(results[RESULT_COLUMNS], folder / f"{model}-results.csv")
        for name, figure in figures.items():
            if figure is not None:
                with atomic(folder / f"{model}-{name}.png") as scratch:
                    figure.savefig(scratch, dpi=150)
    for figure in filter(None, figures.values()):
        plt.close(figure)
    return table


def _encode(study: Study) -> None:
    splits = ("base", "train", "test", *(["val"] if study.recipe.select else []))
    if study.cohort.encode([case for case in study.cohort if case.split in splits]):
        raise InputError("Mend the slides listed above, or delete their rows from cases.csv.")


def _plot(tables: dict[str, ScoreTable]) -> Figure | None:
    """Test cases with no reading and no Gleason score leave nothing to plot."""
    plotted = any(table.frame["metric"].isin(PLOTTED).any() for table in tables.values())
    return plot_scores(tables, PLOTTED) if plotted else None


def _one_slide(study: Study) -> Figure | None:
    """The first test slide that was read, not a flattering one."""
    cohort = study.cohort
    case = next((c for c in cohort.split("test") if c.slide_path and c.has_readings), None)
    if case is None:
        return None
    reports = {arm: generate(study.arm(arm), cohort.bag(case), case.question) for arm in ARMS}
    truth = {"Readers": case.saliency(), "Mask": case.mask()}
    maps = {name: layer for name, layer in truth.items() if layer is not None}
    maps |= {arm: report.support for arm, report in reports.items() if report.has_support}
    texts = {"Readers": case.report} | {arm: report.text for arm, report in reports.items()}
    title = f"{study.kind} on {case.slide_id}"
    return plot_comparison(case.slide(), maps, texts, title=title, note=cohort.note)


def _tables(table: ScoreTable, model: str) -> Iterator[tuple[str, ScoreTable]]:
    metrics = list(table.frame["metric"].unique())
    of_maps = [name for name in metrics if name in OF_MAPS]
    yield "report-quality", table.select([name for name in metrics if name not in of_maps])
    if of_maps:
        yield "visual-support", table.select(of_maps)
    ablation = table.select(["bleu_4", "rouge_l", "acc_gleason"], arms=["paper", "all_layers"])
    yield "layer-ablation", ablation.beside(published_ablation(model))

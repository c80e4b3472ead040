"""The paper's three tables and its figure of visual support, over several seeds, as files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt

from pathattn_lib.alignment.support import generate
from pathattn_lib.cohorts.cohort import Cohort
from pathattn_lib.pretrained import this_process
from pathattn_lib.scores.maps import MAP_METRICS
from pathattn_lib.scores.published import published_ablation
from pathattn_lib.scores.table import ScoreTable, score_table
from pathattn_lib.storage import atomic
from pathattn_lib.study import ARMS, Study
from pathattn_lib.views.panels import plot_comparison


def reproduce(cohort: Cohort, model: str, *, size: str, seeds: int, folder: Path) -> ScoreTable:
    """Train and test every arm with each seed, and write the results. A second call resumes."""
    study = partial(Study, cohort, model, size=size)
    scores = [arm for seed in range(seeds) for arm in study(seed=seed).arm_scores("test")]
    note = f"{model}, {size} size, test split, seeds: {seeds}. {cohort.note}"
    table = score_table(scores, note=note.strip())
    first = study(seed=0)
    readable = (c for c in cohort.split("test") if c.slide_path and c.has_readings)
    case = next(readable, None)
    reports = {
        arm: generate(first.arm(arm), cohort.bag(case), case.question) for arm in ARMS if case
    }
    if not this_process().is_main_process:
        return table

    for name, part in _tables(table, model):
        part.to_csv(folder / f"{model}-{name}.csv")
        part.to_markdown(folder / f"{model}-{name}.md")
        part.to_latex(folder / f"{model}-{name}.tex")
    if case is not None:
        truth = {"Readers": case.saliency(), "Mask": case.mask()}
        maps = {name: layer for name, layer in truth.items() if layer is not None}
        maps |= {arm: report.support for arm, report in reports.items()}
        texts = {"Readers": case.report} | {arm: report.text for arm, report in reports.items()}
        title = f"{model} on {case.slide_id}"
        figure = plot_comparison(case.slide(), maps, texts, title=title, note=cohort.note)
        with atomic(folder / f"{model}-visual-support.png") as scratch:
            figure.savefig(scratch, dpi=150)
        plt.close(figure)
    return table


def _tables(table: ScoreTable, model: str) -> Iterator[tuple[str, ScoreTable]]:
    metrics = list(table.frame["metric"].unique())
    of_maps = [name for name in metrics if name in (*MAP_METRICS, "faithfulness")]
    yield "report-quality", table.select([name for name in metrics if name not in of_maps])
    if of_maps:
        yield "visual-support", table.select(of_maps)
    ablation = table.select(["bleu_4", "rouge_l", "acc_gleason"], arms=["paper", "all_layers"])
    yield "layer-ablation", ablation.beside(published_ablation(model))
    gains = table.compare("paper", "unaligned").beside(table.compare("normalised", "unaligned"))
    yield "paired-gains", gains

"""The figures that the paper prints for its layer ablation. None of them was measured here."""

import math

import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.scores.table import COLUMNS, ScoreTable

_METRICS = ("bleu_4", "rouge_l", "acc_gleason")
_TEST_REPORTS = {"histgen": 76, "wsi_llava": 11}
_FIGURES = {
    "histgen": {"last layer": (0.077, 0.203, 0.357), "all layers": (0.079, 0.199, 0.342)},
    "wsi_llava": {"last layer": (0.136, 0.338, 0.636), "all layers": (0.124, 0.325, 0.455)},
}
_NOTE = (
    "Published rows are the paper's, measured on other data (TCGA-PRAD) with other weights and "
    "another extractor, so they cannot be compared with the rest. The paper gives no intervals; "
    "their n is the size of its test set."
)


def published_ablation(model: str) -> ScoreTable:
    """The paper's last-layer and all-layers figures for "histgen" or "wsi_llava".

    >>> table.select(["bleu_4", "rouge_l", "acc_gleason"]).beside(published_ablation("histgen"))
    """
    if model not in _FIGURES:
        raise InputError(f"The paper has no figures for '{model}'. Choose from {list(_FIGURES)}.")
    unknown = math.nan
    rows = [
        (f"{arm} (published, other data)", metric, figure, unknown, unknown, _TEST_REPORTS[model])
        for arm, figures in _FIGURES[model].items()
        for metric, figure in zip(_METRICS, figures, strict=True)
    ]
    return ScoreTable(pd.DataFrame(rows, columns=COLUMNS[:6]).reindex(columns=COLUMNS), _NOTE)

"""Does a report depend on the patches that its attention points to?"""

import numpy as np

from pathattn_lib.alignment.support import Report, generate
from pathattn_lib.errors import InputError
from pathattn_lib.models.report_model import ReportModel
from pathattn_lib.slides.bag import Bag


def faithfulness(
    model: ReportModel,
    bag: Bag,
    report: Report | None = None,
    *,
    share: float = 0.2,
    draws: int = 3,
    seed: int = 0,
) -> float:
    """How much more the report suffers without its most attended patches than without random ones.

    The unit is log-likelihood per token. Above 0, the attention points at what the report rests on;
    at 0, it says no more than chance. A bag of one patch gives NaN.

    >>> pa.faithfulness(model, bag, pa.generate(model, bag))
    """
    if not 0 < share < 1 or draws < 1:
        raise InputError(f"share must be between 0 and 1, and draws 1 or more: {share}, {draws}.")
    if len(bag) < 2:
        return float("nan")
    if model.is_pooled(bag) and (bag.coords is None or len(bag.coords) != len(bag)):
        raise InputError(
            "Faithfulness removes patches, and this bag's are pooled into image tokens already. "
            "Give a bag with one row and one position per patch."
        )
    bag.require_coords()
    report = report or generate(model, bag)
    attended = model.token_map(bag).to_patches(report.attention.mean(axis=0))
    if (order := model.reading_order(bag)) is not None:
        bag, attended = bag.take(order), attended[order]
    removed = int(np.clip(round(share * len(bag)), 1, len(bag) - 1))
    rng = np.random.default_rng(seed)
    rankings = [np.lexsort((rng.random(len(bag)), -attended))]  # ties fall at random
    rankings += [rng.permutation(len(bag)) for _ in range(draws)]
    with model.place().inference():
        rests = (bag.take(np.sort(ranking[removed:])) for ranking in rankings)
        slides = [model.slide_input_as_given(rest) for rest in rests]
        forced = model(slides, [report.ids] * len(slides), [report.question] * len(slides))
    likelihood = forced.log_probs.float().sum(-1) / len(report.ids)
    return float(likelihood[1:].mean() - likelihood[0])

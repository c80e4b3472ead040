"""Write a report, and show the attention behind it. No human input is needed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import repeat

import numpy as np
import torch

from pathattn_lib.alignment.tap import AttentionTap
from pathattn_lib.models.report_model import ReportModel
from pathattn_lib.models.token_map import TokenMap
from pathattn_lib.pretrained import best_device
from pathattn_lib.reports.sentences import sentence_spans
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.heatmap import Heatmap

BATCH_CASES = 16
BATCH_PATCHES = 20_000


@dataclass(frozen=True, eq=False)
class Passage:
    """Generated text, with the last layer's attention to the image tokens while it was written."""

    text: str
    attention: np.ndarray = field(repr=False)  # [text tokens, image tokens], the mean over heads
    _token_map: Callable[[], TokenMap] = field(repr=False)

    @cached_property
    def support(self) -> Heatmap:
        """The attention, averaged over steps, on the slide. A bag without positions refuses."""
        return self._token_map().to_heatmap(self.attention.mean(axis=0))


@dataclass(frozen=True, eq=False)
class Report(Passage):
    """A whole answer. Each of its `sentences` has a `text` and a `support` of its own."""

    ids: list[int] = field(repr=False)
    question: str | None = field(repr=False)
    sentences: tuple[Passage, ...] = field(repr=False)


def generate(
    model: ReportModel, bag: Bag, question: str | None = None, *, beams: int | None = None
) -> Report:
    """The model's report on a slide, or its answer to `question`.

    >>> report = pa.generate(model, bag)
    >>> report.text, report.support, report.sentences[0].support
    """
    return next(generate_many(model, [bag], [question], beams=beams))


def generate_many(
    model: ReportModel,
    bags: Iterable[Bag],
    questions: Iterable[str | None] | None = None,
    *,
    beams: int | None = None,
) -> Iterator[Report]:
    """`generate` for many slides, a batch at a time."""
    model.to(best_device()).eval()
    batch, patches = [], 0
    for bag, question in zip(bags, questions or repeat(None), strict=False):
        batch.append((bag, question))
        patches += len(bag)
        if len(batch) == BATCH_CASES or patches >= BATCH_PATCHES:
            yield from _generate_batch(model, batch, beams)
            batch, patches = [], 0
    if batch:
        yield from _generate_batch(model, batch, beams)


@torch.no_grad()
def _generate_batch(
    model: ReportModel, batch: list[tuple[Bag, str | None]], beams: int | None
) -> list[Report]:
    slides = [model.slide_input(bag) for bag, _ in batch]
    questions = [question for _, question in batch]
    written = model.write(slides, questions, beams=beams)
    # Beams swap places as they grow, so the winner's attention takes a pass of its own.
    with AttentionTap(model) as tap:
        forced = model(slides, written, questions)
    rows = tap.attention(forced.answer_rows, forced.image_columns, per_row=True).cpu().numpy()
    widths = forced.image_columns.sum(-1).tolist()
    return [
        _report(model, bag, question, ids, attention[: len(ids), :width].copy())
        for (bag, question), ids, attention, width in zip(batch, written, rows, widths, strict=True)
    ]


def _report(
    model: ReportModel, bag: Bag, question: str | None, ids: list[int], attention: np.ndarray
) -> Report:
    token_map = cache(partial(model.token_map, bag))
    text, spans = model.detokenize(ids)
    starts, ends = np.array(spans).T
    sentences = []
    for start, end in sentence_spans(text):
        inside = (starts < end) & (ends > start)
        sentences.append(Passage(text[start:end], attention[inside], token_map))
    return Report(text, attention, token_map, ids, question, tuple(sentences))

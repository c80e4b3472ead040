"""Write a report, and show the attention behind it. No human input is needed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat

import numpy as np

from pathattn_lib.alignment.passes import passes
from pathattn_lib.alignment.tap import AttentionTap
from pathattn_lib.errors import InputError
from pathattn_lib.models.report_model import ReportModel, Span, tokens_within
from pathattn_lib.models.token_map import TokenMap
from pathattn_lib.models.wsi_llava.checkpoints import LARGE_WEIGHTS
from pathattn_lib.reports.sentences import finding_sentences, sentence_spans
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.heatmap import Heatmap

BATCH_CASES = 16
LARGE_BATCH_CASES = 4  # a 7B model keeps half a megabyte of keys and values for each token


@dataclass(frozen=True, eq=False)
class Passage:
    """Generated text, with the last layer's attention to the image tokens while it was written."""

    text: str
    attention: np.ndarray = field(repr=False)  # [text tokens, image tokens], the mean over heads
    _tokens: TokenMap | str = field(repr=False)  # or why the bag has none

    @property
    def has_support(self) -> bool:
        """Whether the bag has the positions that `support` needs."""
        return isinstance(self._tokens, TokenMap)

    @cached_property
    def support(self) -> Heatmap:
        """The attention, averaged over steps, on the slide. A bag without positions refuses."""
        if isinstance(self._tokens, str):
            raise InputError(self._tokens)
        return self._tokens.to_heatmap(self.attention.mean(axis=0))


@dataclass(frozen=True, eq=False)
class Report(Passage):
    """A whole answer. Each of its `sentences` has a `text` and a `support` of its own.

    `findings` has the sentence on each finding that the answer states, such as "gleason".
    """

    ids: list[int] = field(repr=False)
    question: str | None = field(repr=False)
    sentences: tuple[Passage, ...] = field(repr=False)
    findings: dict[str, Passage] = field(repr=False)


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
    large = sum(weight.numel() for weight in model.place().parameters()) > LARGE_WEIGHTS
    most = LARGE_BATCH_CASES if large else BATCH_CASES
    asked = zip(bags, questions or repeat(None), strict=False)
    for batch in passes(asked, most, lambda pair: len(pair[0])):
        yield from _generate_batch(model, batch, beams)


def _generate_batch(
    model: ReportModel, batch: list[tuple[Bag, str | None]], beams: int | None
) -> list[Report]:
    questions = [question for _, question in batch]
    with model.inference():
        slides = [model.slide_input(bag) for bag, _ in batch]
        written, replay = model.write_and_replay(slides, questions, beams)
        # Beams swap places as they grow, so the winner's attention takes a pass of its own.
        with AttentionTap(model) as tap:
            forced = replay()
        rows = tap.attention(forced.answer_rows, forced.image_columns, per_row=True).cpu().numpy()
    widths = forced.image_columns.sum(-1).tolist()
    return [
        _report(model, bag, question, ids, attention[: len(ids), :width].copy())
        for (bag, question), ids, attention, width in zip(batch, written, rows, widths, strict=True)
    ]


def _report(
    model: ReportModel, bag: Bag, question: str | None, ids: list[int], attention: np.ndarray
) -> Report:
    try:  # now, so that a report does not keep its model in memory
        token_map: TokenMap | str = model.token_map(bag)
    except InputError as error:
        token_map = str(error)
    text, spans = model.detokenize(ids)

    def passage(where: Span) -> Passage:
        return Passage(text[slice(*where)], attention[tokens_within(spans, where)], token_map)

    sentences = tuple(map(passage, sentence_spans(text)))
    findings = {finding: passage(where) for finding, where in finding_sentences(text).items()}
    return Report(text, attention, token_map, ids, question, sentences, findings)

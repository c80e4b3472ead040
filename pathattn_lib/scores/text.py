"""BLEU, METEOR and ROUGE-L under the protocol of either base paper. The two are not comparable."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

from pathattn_lib.errors import InputError
from pathattn_lib.scores import bleu, meteor, rouge
from pathattn_lib.scores.metric import Metric
from pathattn_lib.scores.pairs import paired_reports

_ORDERS = range(1, bleu.ORDERS + 1)


def text_scores(
    generated: Iterable[str],
    references: Iterable[str],
    protocol: str = "histgen",
    *,
    official_meteor: bool = False,
) -> dict[str, float]:
    """`bleu_1` to `bleu_4`, `meteor_exact_stem` and `rouge_l`, each from 0 to 1.

    "histgen" is pycocoevalcap's corpus BLEU and ROUGE-L on the words as given. "wsi_llava" is the
    mean over answers of NLTK's smoothed BLEU and the `rouge` package's ROUGE-L, without pairs that
    have an empty side. `official_meteor` adds `meteor_1_5`, from Java and the `meteor` extra.

    >>> round(text_scores(["no tumour seen"], ["no carcinoma seen"])["bleu_1"], 2)
    0.67
    """
    metrics = text_metrics(generated, references, protocol, official_meteor=official_meteor)
    return {name: metric.value for name, metric in metrics.items()}


def text_metrics(
    generated: Iterable[str],
    references: Iterable[str],
    protocol: str = "histgen",
    *,
    official_meteor: bool = False,
) -> dict[str, Metric]:
    """The same scores with their statistics for each report, for `score_table` to resample."""
    protocols = {"histgen": _histgen, "wsi_llava": _wsi_llava}
    if protocol not in protocols:
        raise InputError(f"There is no protocol {protocol!r}. Choose 'histgen' or 'wsi_llava'.")
    generated, references = paired_reports(generated, references)
    metrics = protocols[protocol](generated, references)
    if official_meteor:
        metrics["meteor_1_5"] = meteor.official_meteor(generated, references)
    return metrics


def word_tokens(text: str) -> list[str]:
    """NLTK's `word_tokenize`, with a sentence splitter that needs no downloaded model."""
    words = NLTKWordTokenizer()
    sentences = PunktSentenceTokenizer().tokenize(text)
    return [word for sentence in sentences for word in words.tokenize(sentence)]


def _histgen(generated: list[str], references: list[str]) -> dict[str, Metric]:
    ours, theirs = [text.split() for text in generated], [text.split() for text in references]
    counts, every = bleu.bleu_counts(ours, theirs), np.ones(len(ours), dtype=bool)
    rouge_l = list(map(rouge.whole_text_rouge, generated, references))
    return {
        **{f"bleu_{n}": Metric(counts, partial(bleu.corpus_bleu, order=n), every) for n in _ORDERS},
        "meteor_exact_stem": Metric.mean(meteor.exact_stem_meteor(ours, theirs)),
        "rouge_l": Metric.mean(np.array(rouge_l)),
    }


def _wsi_llava(generated: list[str], references: list[str]) -> dict[str, Metric]:
    ours, theirs = list(map(word_tokens, generated)), list(map(word_tokens, references))
    counts = bleu.bleu_counts(ours, theirs)
    spaced = [list(map(" ".join, side)) for side in (ours, theirs)]
    values = {
        **{f"bleu_{n}": bleu.sentence_bleu(counts, n) for n in _ORDERS},
        "meteor_exact_stem": meteor.exact_stem_meteor(ours, theirs),
        "rouge_l": np.array(list(map(rouge.sentence_union_rouge, *spaced))),
    }
    both_sides = counts[:, -2:].all(axis=1)
    return {name: Metric.mean(np.where(both_sides, each, np.nan)) for name, each in values.items()}

"""BLEU from per-report counts, so that a corpus score can be resampled by summing them."""

from itertools import chain

import numpy as np
import pandas as pd

ORDERS = 4


def bleu_counts(generated: list[list[str]], references: list[list[str]]) -> np.ndarray:
    """[reports, 10]: clipped matches of 1- to 4-grams, the generated n-grams, and both lengths.

    The whole corpus is counted at once: an n-gram's id is that of its first n - 1 words in one
    pair of reports, extended by the next word.
    """
    pairs = len(generated)
    lengths = np.array([len(words) for words in generated + references])
    words, vocabulary = pd.factorize(np.array(list(chain(*generated, *references)), dtype=object))
    document = np.repeat(np.arange(2 * pairs), lengths)
    document_end = np.cumsum(lengths)[document]
    starts, grams = np.arange(len(words)), document % pairs
    matches = np.zeros((pairs, ORDERS))
    for n in range(ORDERS):
        fits = starts + n < document_end[starts]
        starts = starts[fits]
        grams, kinds = pd.factorize(grams[fits] * len(vocabulary) + words[starts + n])
        is_generated = document[starts] < pairs
        shared = np.minimum(
            np.bincount(grams[is_generated], minlength=len(kinds)),
            np.bincount(grams[~is_generated], minlength=len(kinds)),
        )
        owner = np.zeros(len(kinds), dtype=int)
        owner[grams] = document[starts] % pairs
        matches[:, n] = np.bincount(owner, weights=shared, minlength=pairs)
        extendable = shared[grams] > 0  # a longer match begins with a shorter one
        starts, grams = starts[extendable], grams[extendable]
    proposed = np.maximum(lengths[:pairs, None] - np.arange(ORDERS), 0)
    return np.column_stack([matches, proposed, lengths[:pairs], lengths[pairs:]])


def corpus_bleu(counts: np.ndarray, order: int) -> np.ndarray:
    """pycocoevalcap's BLEU of summed counts [..., 10], with its guards against zero."""
    precision = (counts[..., :order] + 1e-15) / (counts[..., ORDERS : ORDERS + order] + 1e-9)
    shortfall = (counts[..., -1] + 1e-9) / (counts[..., -2] + 1e-15)
    return precision.prod(axis=-1) ** (1 / order) * np.exp(np.minimum(1 - shortfall, 0))


def sentence_bleu(counts: np.ndarray, order: int) -> np.ndarray:
    """NLTK's sentence BLEU with uniform weights and smoothing method 4, for each row of counts."""
    matches = counts[:, :order]
    proposed = np.maximum(counts[:, ORDERS : ORDERS + order], 1)
    length = np.maximum(counts[:, -2], 1)
    missing = matches == 0
    smoothed = np.log(length)[:, None] / (5 * 2.0 ** missing.cumsum(axis=1))
    precision = np.where(missing, smoothed, matches) / proposed
    precision[precision == 0] = 1  # NLTK leaves out the orders that a one-word answer lacks
    brevity = np.exp(np.minimum(1 - counts[:, -1] / length, 0))
    return np.where(missing[:, 0], 0, precision.prod(axis=1) ** (1 / order) * brevity)

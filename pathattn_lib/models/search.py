"""Batched beam search, of which greedy decoding is the case with one beam.

It is HistGen's search: summed log-probabilities, no length penalty, and a finished hypothesis
uses up one of its step's places. A slide leaves the batch once no running hypothesis can win.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from pathattn_lib.errors import InputError

# (the rows that go on, the id that each takes) -> their next log-probabilities [rows, vocabulary]
Advance = Callable[[Tensor, Tensor], Tensor]

_FINISHED = 1000.0  # taken from a finished hypothesis, so that it is not extended
_TRIGRAM_PENALTY = 1.386


def search(
    log_probs: Tensor,
    advance: Advance,
    *,
    end_id: int,
    max_tokens: int,
    beams: int,
    penalise_trigrams: bool = False,
) -> list[list[int]]:
    """The best ids for each slide, from the first token's `log_probs` [slides, vocabulary]."""
    if beams < 1:
        raise InputError(f"beams={beams} is too few. Use 1 for greedy decoding, or more.")
    device = log_probs.device
    winners: list[list[int]] = [[] for _ in log_probs]
    slides = torch.arange(len(log_probs), device=device)  # those still being written
    best = torch.full((len(slides),), -torch.inf, device=device)
    scores = torch.zeros(len(slides), 1, device=device)  # [slides, hypotheses]
    history = slides.new_empty(len(slides), 0)  # [slides * hypotheses, tokens]
    for length in range(1, max_tokens + 1):
        if penalise_trigrams and length > 3:
            log_probs = log_probs - _TRIGRAM_PENALTY * _trigram_counts(history, log_probs)
        (count, width), vocabulary = scores.shape, log_probs.shape[1]
        totals = (scores.reshape(-1, 1) + log_probs).view(count, -1)
        scores, choices = totals.topk(min(beams, totals.shape[1]))
        parents = choices // vocabulary + width * torch.arange(count, device=device)[:, None]
        ids = choices % vocabulary
        history = torch.cat([history[parents], ids[..., None]], dim=2)

        ended = (ids == end_id) | (length == max_tokens)
        top, place = scores.masked_fill(~ended, -torch.inf).max(dim=1)
        for row in (top > best).nonzero().flatten().tolist():
            winners[int(slides[row])] = history[row, place[row]].tolist()
        best = torch.maximum(best, top)
        scores = scores - _FINISHED * ended
        going = scores.max(dim=1).values > best
        if not going.any():
            break
        slides, best, scores = slides[going], best[going], scores[going]
        history = history[going].flatten(0, 1)
        log_probs = advance(parents[going].flatten(), ids[going].flatten())
    return winners


def _trigram_counts(history: Tensor, like: Tensor) -> Tensor:
    """How often each next id has already followed the row's last two ids."""
    same = (history[:, :-2] == history[:, -2:-1]) & (history[:, 1:-1] == history[:, -1:])
    return torch.zeros_like(like).scatter_add_(1, history[:, 2:], same.to(like.dtype))

"""The two measures that the base papers both call ROUGE-L."""

from collections.abc import Iterator

from rapidfuzz.distance import LCSseq


def whole_text_rouge(generated: str, reference: str) -> float:
    """pycocoevalcap's: one longest common subsequence of words, and an F-score with beta 1.2."""
    ours, theirs = generated.split(" "), reference.split(" ")
    weight = 1.2**2
    return (1 + weight) * LCSseq.similarity(ours, theirs) / (len(ours) + weight * len(theirs))


def sentence_union_rouge(generated: str, reference: str) -> float:
    """The `rouge` package's: F1 of the distinct words in any two sentences' common subsequence."""
    ours, theirs = _sentences(generated), _sentences(reference)
    their_words = [set(sentence) for sentence in theirs]
    common: set[str] = set()
    for sentence in ours:
        positions: dict[str, int] = {}
        for index, word in enumerate(sentence):
            positions[word] = positions.get(word, 0) | 1 << index
        wanted = positions.keys() - common
        for other, words in zip(theirs, their_words, strict=True):
            if not wanted.isdisjoint(words):
                common.update(_subsequence(other, sentence, positions))
                wanted -= common
    if not common:
        return 0.0
    precision = len(common) / len(set().union(*ours))
    recall = len(common) / len(set().union(*theirs))
    return 2 * precision * recall / (precision + recall + 1e-8)


def _sentences(text: str) -> list[tuple[str, ...]]:
    """Distinct pieces between periods. As in the package, a blank piece is one empty word."""
    return list({tuple(piece.split() or [""]) for piece in text.split(".") if piece})


def _subsequence(
    down: tuple[str, ...], across: tuple[str, ...], positions: dict[str, int]
) -> Iterator[str]:
    """The words of a longest common subsequence, with ties broken as the package breaks them.

    A row of the usual table is one integer, whose bit j is clear where the length grows at
    column j. `positions` has the bits at which each word stands in `across`.
    """
    rows = [(1 << len(across)) - 1]
    for word in down:
        hits = rows[-1] & positions.get(word, 0)
        rows.append(((rows[-1] + hits) | (rows[-1] - hits)) & rows[0])
    i, j = len(down), len(across)
    while i and j:
        if down[i - 1] == across[j - 1]:
            yield down[i - 1]
            i, j = i - 1, j - 1
        elif rows[i] >> (j - 1) & 1:
            j -= 1
        else:
            i -= 1

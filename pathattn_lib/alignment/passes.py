"""How many slides go through a model at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

PASS_PATCHES = 20_000  # training a full-size HistGen's encoder takes 2 GB for each 10,000


def passes(
    items: Iterable[Item], most: int, patches: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """`most` items at a time. Large slides end a pass early, so that it fits in memory."""
    part, held = [], 0
    for item in items:
        part.append(item)
        held += patches(item)
        if len(part) == most or held >= PASS_PATCHES:
            yield part
            part, held = [], 0
    if part:
        yield part

"""What each practice case contains, dealt so that nothing but its pixels gives it away."""

import zlib
from dataclasses import dataclass

import numpy as np

from pathattn_lib.reports.findings import FINDINGS

OTHER_FINDINGS = FINDINGS[1:]
# Cases are dealt from shuffled decks of 20, so that a small split still has every score.
SCORES = [(3, 3)] * 3 + [(3, 4)] * 4 + [(4, 3)] * 4 + [(4, 4)] * 3 + [(4, 5)] * 3 + [(5, 4)] * 3
PRESENT = [True] * 7 + [False] * 13
SHOWCASE = (
    ((4, 3), ("perineural_invasion", "intraductal_carcinoma", "extraprostatic_extension")),
    ((4, 5), ("intraductal_carcinoma", "positive_margin")),
    ((3, 4), ("perineural_invasion", "positive_margin")),
)


@dataclass(frozen=True)
class Truth:
    gleason: tuple[int, int]
    present: tuple[str, ...]  # those of OTHER_FINDINGS that the case has


@dataclass(frozen=True)
class Draw:
    """One case's identity, from which each aspect of it takes its own random numbers."""

    seed: int
    split: str
    index: int

    @property
    def slide_id(self) -> str:
        return f"{self.split}-{self.index + 1:03d}"

    def random(self, aspect: str) -> np.random.Generator:
        """Separate streams keep outline, stain and wording independent of the labels."""
        return np.random.default_rng(
            [self.seed, self.index, zlib.crc32(f"{self.split}/{aspect}".encode())]
        )

    def truth(self) -> Truth:
        if self.split == "showcase":
            return Truth(*SHOWCASE[self.index % len(SHOWCASE)])
        deck, place = divmod(self.index, len(SCORES))
        dealer = Draw(self.seed, self.split, deck)
        card = {name: dealer.random(name).permutation(len(SCORES))[place] for name in FINDINGS}
        present = tuple(name for name in OTHER_FINDINGS if PRESENT[card[name]])
        return Truth(SCORES[card["gleason"]], present)

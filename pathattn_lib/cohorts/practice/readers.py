"""Simulated readers, who survey a slide, zoom in on what catches their eye, and talk.

They are scripts that know the mask, with lapses by expertise. Their pace and their agreement are
set to published figures for real readers (docs/practice-cohort.md), and to nothing else.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pathattn_lib.cohorts.practice import wording
from pathattn_lib.cohorts.practice.regions import BENIGN, GLASS, Regions
from pathattn_lib.cohorts.practice.truth import OTHER_FINDINGS
from pathattn_lib.readings.reading import Utterance

WINDOW_PX = np.array([1912, 930])
RATE_HZ = 20
ZOOM_S, PAN_S = 0.41, 0.31
WHOLE_SLIDE_S, WHOLE_SLIDE_UM = 221.0, 10_800.0  # a narrower section takes less time


@dataclass(frozen=True)
class Habits:
    on_tumour: float  # the share of close looks that go to tumour
    notices: float  # the chance of finding each finding that is there
    aim_um: float  # how far from a target the view lands at 10x
    overcalls: float  # the chance of suspecting cancer in benign tissue


HABITS = {
    "specialist": Habits(0.61, 0.95, 60, 0.0),
    "generalist": Habits(0.54, 0.75, 90, 0.06),
    "resident": Habits(0.43, 0.5, 130, 0.25),
}


class _Session:
    """The viewer's state as key frames (time, x, y in µm, magnification), and the speech."""

    def __init__(self, centre: np.ndarray, overview: float, rng: np.random.Generator) -> None:
        self.rng, self.time_s, self.at, self.power = rng, 0.0, centre, overview
        self.frames = [(0.0, *centre, overview)]
        self.said: list[Utterance] = []
        self._rest()

    def pan(self, to: np.ndarray) -> None:
        self._move(to, self.power, PAN_S)

    def zoom(self, power: float, towards: np.ndarray | None = None) -> None:
        self._move(self.at if towards is None else towards, power, ZOOM_S)

    def _move(self, to: np.ndarray, power: float, lasts_s: float) -> None:
        self.time_s += lasts_s * self.rng.uniform(0.7, 1.3)
        self.at, self.power = to, power
        self.frames.append((self.time_s, *to, power))
        self._rest()

    def _rest(self) -> None:
        self.time_s += 0.3 + self.rng.gamma(2, 0.55) * (3.3 / max(self.power, 2)) ** 1.1
        self.frames.append((self.time_s, *self.at, self.power))

    def log(self, mpp: float) -> pd.DataFrame:
        """The key frames, eased and sampled on the viewer's clock, in level-0 pixels."""
        times, x, y, power = np.array(self.frames).T
        ticks = np.arange(int(self.time_s * RATE_HZ) + 2) / RATE_HZ
        frames = np.arange(len(times))
        part, whole = np.modf(np.interp(ticks, times, frames))
        eased = whole + part * part * (3 - 2 * part)
        zoom = np.exp(np.interp(eased, frames, np.log(power)))
        width, height = WINDOW_PX[:, None] * 10 / zoom / mpp
        return pd.DataFrame(
            {
                "time_s": ticks,
                "center_x": np.interp(eased, frames, x / mpp).round(1),
                "center_y": np.interp(eased, frames, y / mpp).round(1),
                "width": width.round(1),
                "height": height.round(1),
                "magnification": zoom.round(3),
            }
        )


def simulate_reader(
    regions: Regions, mpp: float, expertise: str, rng: np.random.Generator
) -> tuple[pd.DataFrame, list[Utterance]]:
    """One reading: a raw viewport log at 20 Hz, and what was said when."""
    habits = HABITS[expertise]
    size = np.array(regions.grades.shape[::-1]) * regions.cell_um
    overview = float(min((WINDOW_PX * 10 / size).min(), 4))
    budget_s = WHOLE_SLIDE_S * min(size[0] / WHOLE_SLIDE_UM, 1) ** 0.75 * rng.uniform(0.72, 1.25)
    highest = min(14.5 + rng.exponential(1.2), 20)  # near 15x, and on the 20x map
    tissue = regions.places(regions.grades != GLASS)
    tumour, findings = _targets(regions)
    agenda = [name for name in findings if rng.random() < habits.notices]
    seen = tumour | {name: findings[name] for name in agenda}
    agenda = list(rng.permutation([*tumour, *agenda]))
    checks = {name: places for name, places in regions.checks.items() if len(places)}
    # Patterns are revisited by area, and findings about as often as a small pattern.
    area = sum(map(len, tumour.values()))
    appeal = np.array([len(seen[name]) / area if name in tumour else 0.2 for name in seen])

    session = _Session(size / 2, overview, rng)
    session.said.append(Utterance(0.0, session.time_s, wording.pick(wording.OPENINGS, rng)))
    for _ in range(3):
        session.pan(rng.choice(tissue))
    while session.time_s < budget_s or agenda:
        if rng.random() < habits.on_tumour or session.time_s > budget_s:
            name = agenda.pop() if agenda else rng.choice(list(seen), p=appeal / appeal.sum())
            places, words = seen[name], wording.SEEN[name]
        else:
            name = "benign" if rng.random() < 0.6 else rng.choice(list(checks))
            places, words = checks[name], wording.NOT_SEEN[name]
            if name == "benign" and rng.random() < habits.overcalls:
                words = wording.OVERCALLS
        _examine(session, places, words, habits, overview, highest)
    return session.log(mpp), session.said


def _targets(regions: Regions) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The places of each pattern, and of each other finding, that the slide has."""
    patterns = np.unique(regions.grades[regions.grades > BENIGN])
    labels = np.unique(regions.findings[regions.findings > 0])
    return (
        {str(pattern): regions.places(regions.grades == pattern) for pattern in patterns},
        {OTHER_FINDINGS[label - 1]: regions.places(regions.findings == label) for label in labels},
    )


def _examine(
    session: _Session,
    places: np.ndarray,
    words: tuple[str, ...],
    habits: Habits,
    overview: float,
    highest: float,
) -> None:
    """Close in on one of `places`, look around it while speaking, and back out."""
    rng = session.rng
    target = rng.choice(places)

    def near(power: float) -> np.ndarray:
        """Another of the places, about a third of a screen away at most."""
        reach = np.hypot(*(places - target).T) < 0.35 * WINDOW_PX[0] * 10 / max(power, 6)
        return rng.choice(places[reach]) + rng.normal(0, habits.aim_um * 10 / power, 2)

    if rng.random() < 0.6:  # or else the zoom itself takes the reader there
        session.pan(target + rng.normal(0, habits.aim_um * 10 / session.power, 2))
    middle = max(rng.uniform(3.3, 4.6), 1.4 * overview)
    start_s = session.time_s + ZOOM_S
    session.zoom(middle, near(middle))
    for _ in range(rng.poisson(1.0)):
        session.pan(near(middle))
    for power in (np.sqrt(middle * highest), highest)[: rng.choice([1, 2], p=[0.62, 0.38])]:
        session.zoom(power, near(power))
        for _ in range(rng.poisson(0.7)):
            session.pan(near(power))
    # The voice follows the eyes, and a long look gets more than one remark.
    turns = np.linspace(start_s, session.time_s, int((session.time_s - start_s) / 4.5) + 2)
    for start, end in zip(turns[:-1], turns[1:], strict=True):
        session.said.append(Utterance(start + 0.1, end, wording.pick(words, rng)))
    session.zoom(max(rng.uniform(1.6, 2.6), overview))

"""A reading: where one person's viewer was on one slide, over time, and what they said."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pathattn_lib.errors import InputError
from pathattn_lib.reports.findings import FINDINGS, RECORDED_ONLY

COLUMNS = ("time_s", "x", "y", "width", "height", "magnification")
LABELS = (*FINDINGS, *RECORDED_ONLY)
WINDOW_PX = (1912, 930)  # the paper's viewer window, assumed where a log does not give its own
MAGNIFICATIONS = (2, 4, 10, 20)
MAX_DWELL_S = 20.0  # a view held for longer than this is taken to be a reader who has left


@dataclass(frozen=True)
class Utterance:
    """Something said, with its start and end on the clock of the viewer log."""

    start_s: float
    end_s: float
    text: str

    def __post_init__(self) -> None:
        if not -np.inf < self.start_s <= self.end_s < np.inf:
            raise InputError(
                f"The utterance {self.text[:60]!r} runs from {self.start_s} s to {self.end_s} s. "
                "Correct its times, so that it ends after it starts."
            )


@dataclass(frozen=True)
class Mark:
    """A key press that says: this finding is in view now."""

    time_s: float
    finding: str

    def __post_init__(self) -> None:
        check_finding(self.finding)


@dataclass(frozen=True, eq=False)
class Reading:
    """One viewing of one slide.

    `viewports` has a row for each logged view, in order: `time_s`, the centre `x` and `y`,
    `width` and `height`, all in level-0 pixels, and the physical `magnification`. A view lasts
    until the next row. `audio_offset_s` is the log's time at which `audio` starts. Where `timed`
    is false, the source has only an order, and the rows are set one second apart.
    """

    viewports: pd.DataFrame
    utterances: tuple[Utterance, ...] = ()
    marks: tuple[Mark, ...] = ()
    slide: str = ""
    reader: str = ""
    expertise: str = ""
    audio: Path | None = None
    audio_offset_s: float = 0.0
    simulated: bool = False
    timed: bool = True

    def __post_init__(self) -> None:
        spoken = sorted(self.utterances, key=lambda utterance: utterance.start_s)
        object.__setattr__(self, "viewports", _checked(self.viewports))
        object.__setattr__(self, "utterances", tuple(spoken))
        object.__setattr__(self, "marks", tuple(self.marks))

    @property
    def duration_s(self) -> float:
        """The time of the last row, on a clock that starts at 0."""
        return float(self.viewports["time_s"].iloc[-1])

    @cached_property
    def tick_s(self) -> float:
        """The time between rows of a log that samples steadily; 0 in a log of changes."""
        steps = np.diff(self.viewports["time_s"].to_numpy())
        tick = float(np.median(steps)) if len(steps) else np.inf
        steady = tick < 1.5 and np.mean(np.abs(steps - tick) <= 0.2 * tick) > 0.8
        return tick if steady else 0.0

    def held_s(self) -> np.ndarray:
        """How long each row's view lasted.

        The last row lasts a typical step, unless it only closes a log of changes.
        """
        steps = np.diff(self.viewports["time_s"].to_numpy())
        if not self.timed or not len(steps):
            return np.ones(len(self.viewports))
        before, last = self.viewports.to_numpy()[-2:, 1:]
        return np.append(steps, np.median(steps) if (before != last).any() else self.tick_s)

    def __repr__(self) -> str:
        return (
            f"<{'Simulated reading' if self.simulated else 'Reading'} of {self.slide!r} by "
            f"{self.reader!r}: {self.duration_s:.0f} s, {len(self.viewports):,} viewports, "
            f"{len(self.utterances)} utterances, {len(self.marks)} marks>"
        )


def check_finding(finding: str) -> None:
    """Refuse a name that is not one of the findings that a reader can label."""
    if finding not in LABELS:
        raise InputError(f"{finding!r} is not a finding. Use one of: {', '.join(LABELS)}.")


def nearest_magnification(magnification: np.ndarray) -> np.ndarray:
    """The nearest of 2x, 4x, 10x and 20x on a log scale."""
    steps = np.array(MAGNIFICATIONS)
    return steps[np.searchsorted(np.sqrt(steps[:-1] * steps[1:]), magnification)]


def _checked(viewports: pd.DataFrame) -> pd.DataFrame:
    if missing := [column for column in COLUMNS if column not in viewports]:
        raise InputError(f"The viewports lack {', '.join(missing)}. Give {', '.join(COLUMNS)}.")
    if viewports.empty:
        raise InputError("The reading has no viewports. Record or export it again.")
    values = np.column_stack([viewports[column].to_numpy(float) for column in COLUMNS])
    usable = np.abs(values) < 1e13  # false for NaN too
    usable[:, 3:] &= values[:, 3:] > 0
    usable[1:, 0] &= values[1:, 0] >= values[:-1, 0]
    if not usable.all():
        row, column = np.argwhere(~usable)[0]
        raise InputError(
            f"Viewport {row + 1} has {COLUMNS[column]} = {values[row, column]:g}. Correct or "
            "remove it: sizes and magnification must be above 0, and time must not run backwards."
        )
    return pd.DataFrame(values, columns=list(COLUMNS))

"""How much alignment gains from more read slides, and from more expert readers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from pathattn_lib.scores.table import ArmScores, ScoreTable
from pathattn_lib.study import Study, pooled_scores

SHARES = (0.1, 0.25, 0.5, 1.0)  # of the training slides that have readings
LEAST_SLIDES = 3  # that a level of expertise must have read, to be compared


def planning_gains(studies: Study | Sequence[Study], split: str = "val") -> dict[str, ScoreTable]:
    """The gain of `ours` over `ours_off`, by the number of slides read and by who read them.

    Give one study, or one for each seed. Each level of expertise gets one reader a slide, and as
    many slides as the rarest level. That table is left out unless there are two levels or more.

    >>> pa.plot_scores(pa.planning_gains(study), ["nss", "acc_gleason"])
    """
    studies = [studies] if isinstance(studies, Study) else studies
    read = min(study.read_slides for study in studies)
    counts = sorted({max(1, round(share * read)) for share in SHARES}) if read else []
    plans = {"Slides read": {str(count): (count, "") for count in counts}}
    levels = reduce(Counter.__and__, map(_slides_by_expertise, studies))
    if len(enough := {k: n for k, n in sorted(levels.items()) if n >= LEAST_SLIDES}) > 1:
        slides = min(enough.values())
        plans[f"One reader on each of {slides} slides"] = {k: (slides, k) for k in enough}
    return {title: _gains(studies, split, plan) for title, plan in plans.items() if plan}


def _slides_by_expertise(study: Study) -> Counter[str]:
    levels = ({path.expertise for path in case.scanpaths()} for case in study.train_cases)
    return Counter(level for each in levels for level in each if level)


def _gains(studies: Sequence[Study], split: str, plan: dict[str, tuple[int, str]]) -> ScoreTable:
    def scores(study: Study) -> list[ArmScores]:
        found = study.arm_scores(split, ["ours_off"], baselines=False)
        for name, (slides, expertise) in plan.items():
            fewer = study.with_readings(slides, expertise)
            found += [replace(fewer.arm_scores(split, ["ours"], baselines=False)[0], arm=name)]
        return found

    table = pooled_scores(studies, split, scores)
    return reduce(ScoreTable.beside, (table.compare(name, "ours_off") for name in plan))

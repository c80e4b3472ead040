"""Simulated readers keep the pace, and about the agreement, published for real ones."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import pathattn_lib as pa
from benchmarks.practice_readers import pace
from pathattn_lib.cohorts.practice.anatomy import plan_section
from pathattn_lib.cohorts.practice.readers import HABITS, simulate_reader
from pathattn_lib.cohorts.practice.truth import Draw


@pytest.fixture(scope="module")
def panels():
    """Four readers of each expertise on each full-size showcase plan, without its pixels."""
    found = []
    for index in range(3):
        draw = Draw(0, "showcase", index)
        regions = plan_section(draw, 10_500).regions
        slide = SimpleNamespace(size=tuple(16 * np.array(regions.grades.shape[::-1])), mpp=0.5)
        tissue = pa.Heatmap((regions.grades[::8, ::8] > 0).astype(np.float32), (0, 0, *slide.size))
        for expertise in HABITS:
            readings = []
            for number in range(4):
                rng = draw.random(f"{expertise} {number}")
                log, said = simulate_reader(regions, 0.5, expertise, rng)
                log = log.rename(columns={"center_x": "x", "center_y": "y"})
                readings.append(pa.Reading(log, tuple(said)))
            found.append((expertise, slide, tissue, readings))
    return found


def test_pace_matches_published_figures(panels):
    measured = pd.DataFrame([pace(one) for *_, readings in panels for one in readings]).mean()
    assert measured.tolist() == pytest.approx([221, 59, 15, 13, 4, 15, 15, 10], rel=0.15)


def test_readers_of_a_whole_slide_reach_all_four_scales(panels):
    for _, slide, _, readings in panels:
        path = pa.scanpath(readings[0], labelled=False)
        assert all(pa.saliency(path, slide, magnification=m).values.any() for m in (2, 4, 10, 20))


def test_agreement_falls_with_expertise_as_published(panels):
    pairs = {expertise: [] for expertise in HABITS}
    for expertise, slide, tissue, readings in panels:
        maps = [pa.saliency(pa.scanpath(one, labelled=False), slide) for one in readings]
        pairs[expertise] += [
            pa.map_scores(*pair, tissue=tissue)["cc"] for pair in combinations(maps, 2)
        ]
    # The published ranges, widened by the error of a mean of 18 pairs.
    assert 0.43 - 0.08 < np.mean(pairs["specialist"]) < 0.55 + 0.08
    assert 0.19 < np.mean(pairs["generalist"]) < 0.65
    assert 0.15 - 0.08 < np.mean(pairs["resident"]) < 0.32 + 0.08


def test_residents_miss_findings_that_specialists_name(panels):
    named = dict.fromkeys(HABITS, 0)
    for expertise, _, _, readings in panels:
        for path in map(pa.scanpath, readings):
            named[expertise] += sum(len(path.positive(name)) > 0 for name in pa.FINDINGS[1:])
    present = 4 * 7  # four readers, and seven findings on the three slides
    assert present >= named["specialist"] > 0.8 * present > named["resident"] > 0


def test_logs_come_through_the_real_loader_at_20_hz_in_the_papers_window(practice):
    case = practice.split("train")[0]
    readings = case.readings()
    assert len({reading.expertise for reading in readings}) == len(readings) >= 2
    for reading in readings:
        views = reading.viewports
        assert reading.simulated and reading.utterances
        assert np.diff(views["time_s"]) == pytest.approx(0.05)
        screen_px = views[["width", "height"]].mul(views["magnification"], axis=0) * 2.0 / 10
        assert np.allclose(screen_px, (1912, 930), rtol=0.002)


def test_labelled_points_lie_on_what_was_named(practice):
    case = practice.split("showcase")[0]
    slide = case.slide()
    where = pa.load_mask(practice.folder / case.extra["findings_mask"], slide)
    for finding, region in (
        ("gleason", case.mask().tumour()),
        ("extraprostatic_extension", where.select("extraprostatic_extension")),
    ):
        scores = pa.map_scores(case.saliency(finding), mask=region, tissue=pa.find_tissue(slide))
        assert scores["auc"] > 0.8

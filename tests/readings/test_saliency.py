import numpy as np
import pytest

import pathattn_lib as pa
from pathattn_lib.readings.compare import coverage, time_by_magnification
from pathattn_lib.readings.reading import Mark
from tests.readings import viewings
from tests.readings.viewings import STOPS, blank_slide, correlation, reading_of, wander, written

SLIDE = blank_slide()


def map_of(stops=STOPS, slide=SLIDE, **options):
    return pa.saliency(pa.scanpath(reading_of(stops, slide.mpp)), slide, **options)


def left_share(heatmap):
    return heatmap.values[:, : heatmap.values.shape[1] // 2].sum() / heatmap.values.sum()


def test_the_map_equals_a_sum_of_gaussians():
    stops = [*STOPS, (17_000, 16_000, 2, 15)]
    heatmap = map_of(stops)
    expected = 0
    for x, y, power, seconds in stops:
        sigma_px = 280 * (10 / power) / 0.5
        squared = ((heatmap.centres() - (x, y)) ** 2).sum(axis=1)
        expected += seconds / sigma_px**2 * np.exp(-squared / (2 * sigma_px**2))
    np.testing.assert_allclose(heatmap.values.ravel(), expected / expected.max(), atol=0.02)


@pytest.mark.parametrize("size", [(6000, 4000), (1000, 700), (100_000, 80_000)])
def test_a_point_lands_where_it_was_on_any_size_of_slide(size):
    point = np.multiply(size, (0.55, 0.5))
    heatmap = map_of([(*point, 20, 2)], blank_slide(size=size))
    peak = heatmap.centres()[heatmap.values.argmax()]
    assert (np.abs(peak - point) <= heatmap.cell_px).all()
    assert heatmap.values.max() == 1 and heatmap.values.size < 1e6


def test_a_20x_and_a_40x_scan_give_the_same_map():
    doubled = [(2 * x, 2 * y, *rest) for x, y, *rest in STOPS]
    finer = map_of(doubled, blank_slide(size=(80_000, 60_000), mpp=0.25))
    np.testing.assert_allclose(finer.values, map_of().values, atol=1e-5)


def test_each_scale_has_its_share_of_the_weight_even_at_the_edge():
    stray = map_of([(300, 200, 2, 19), (30_000, 15_000, 20, 1)])
    assert left_share(stray) == pytest.approx(0.95, abs=0.01)


def test_a_slow_reader_counts_as_much_as_a_quick_one():
    stops = (9000, 9000, 10, 1), (30_000, 9000, 10, 19)
    paths = [pa.scanpath(reading_of([stop])) for stop in stops]
    assert left_share(pa.saliency(paths, SLIDE)) == pytest.approx(0.5, abs=0.01)


def test_one_finding_or_one_scale_keeps_only_its_points():
    path = pa.scanpath(reading_of(marks=[Mark(1, "gleason"), Mark(9, "positive_margin")]))
    places = [stop[:2] for stop in STOPS]
    assert (pa.saliency(path, SLIDE).at(places) > 0).tolist() == [True, False, True]
    assert (pa.saliency(path, SLIDE, "gleason").at(places) > 0).tolist() == [True, False, False]
    assert (map_of(magnification=10).at(places) > 0).tolist() == [False, True, False]


def test_no_point_on_the_slide_gives_zeros():
    for heatmap in (pa.saliency([], SLIDE), map_of([(-50, 100, 10, 2)]), map_of(magnification=2)):
        assert not heatmap.values.any()


@pytest.mark.parametrize("seed", range(5))
def test_one_viewing_gives_one_map_at_1_hz_20_hz_or_per_event(tmp_path, seed):
    views = wander(seed)
    logs = [
        written(tmp_path / "20hz.csv", views[::3]),
        written(tmp_path / "1hz.json", viewings.camicroscope_ticks(views[::60])),
        written(tmp_path / "events.tsv", viewings.qupath_text(viewings.events(views))),
    ]
    fast, *others = (pa.saliency(pa.scanpath(pa.load_reading(log, SLIDE)), SLIDE) for log in logs)
    assert min(correlation(fast, other) for other in others) > 0.95


def test_agreement_equals_scoring_each_reader_against_a_map_of_the_others():
    rng = np.random.default_rng(0)
    paths = [
        pa.scanpath(reading_of(STOPS + rng.normal(0, (300, 300, 0, 0), (3, 4)), reader=name))
        for name in ("ada", "ben", "ada", "cy")
    ]
    tissue = pa.Heatmap(np.ones((250, 330)), (2000, 2000, 33_000, 25_000))
    table = pa.reader_agreement(paths, SLIDE, tissue)
    for path, (reader, found) in zip(paths, table.iterrows(), strict=True):
        others = pa.saliency([other for other in paths if other.reader != reader], SLIDE)
        points = path.points[["x", "y"]]
        expected = pa.map_scores(others, pa.saliency(path, SLIDE), points=points, tissue=tissue)
        assert dict(found) == pytest.approx({key: expected[key] for key in table}, rel=0.01)


def test_a_reader_with_no_one_to_compare_has_no_scores():
    paths = [pa.scanpath(reading_of()), pa.scanpath(reading_of([(-50, 100, 10, 2)]))]
    assert pa.reader_agreement(paths, SLIDE).isna().all(axis=None)
    assert pa.reader_agreement([], SLIDE).empty


def test_time_by_magnification_and_coverage_by_hand():
    reading = reading_of([(5000, 5000, 1, 2), (1912, 930, 10, 3), (1912, 930, 12, 60)])
    assert dict(time_by_magnification(reading)) == pytest.approx({2: 2, 4: 0, 10: 23, 20: 0})
    tissue = pa.Heatmap(np.ones((40, 40)), (0, 0, 2 * 3824, 2 * 1860))
    assert coverage(reading, tissue) == 0.25
    assert coverage(reading, tissue, magnification=2) == 1

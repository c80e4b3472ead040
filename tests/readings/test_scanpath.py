import numpy as np
import pytest

import pathattn_lib as pa
from pathattn_lib.readings.reading import Mark, nearest_magnification
from tests.readings.viewings import STOPS, events, jumps, reading_of, viewports

PNI = "perineural_invasion"


def labels(*spoken, finding=PNI, stops=STOPS):
    """The label of each stop; they last from 0 to 3, 8 and 12 s."""
    reading = reading_of(stops, utterances=[pa.Utterance(*said) for said in spoken])
    return pa.scanpath(reading).points[finding].tolist()


@pytest.mark.parametrize("views", [jumps(hertz=1), jumps(), events(jumps(hertz=1000))])
def test_pauses_are_the_stops_at_any_rate(views):
    points = pa.scanpath(pa.Reading(views)).points
    np.testing.assert_allclose(points[["x", "y", "magnification", "dwell_s"]], STOPS, atol=0.01)


def test_the_last_view_of_a_log_with_no_closing_row_is_kept():
    points = pa.scanpath(pa.Reading(events(jumps())[:-1])).points
    assert points.dwell_s.tolist() == [3, 5, 4]


def test_a_nudge_continues_a_pause_and_a_zoom_or_a_return_starts_one():
    stops = [(5000, 5000, 10, 2), (5100, 5000, 10, 2), (5100, 5000, 20, 1), (5000, 5000, 10, 1)]
    points = pa.scanpath(reading_of(stops)).points
    np.testing.assert_allclose(points[["x", "dwell_s"]], [[5050, 4], [5100, 1], [5000, 1]])


def test_a_quick_pan_leaves_no_point_and_a_slow_scan_leaves_a_trail():
    time_s = np.arange(200) / 20
    for seconds, least, most in ((1, 2, 2), (8, 8, 12)):
        x = np.interp(time_s, [1, 1 + seconds], [5000, 9000])
        path = pa.scanpath(pa.Reading(viewports(time_s, x, 5000, 10)))
        assert least <= len(path.points) <= most


def test_a_coffee_break_is_capped():
    path = pa.scanpath(reading_of([(5000, 5000, 10, 900), (9000, 5000, 10, 5)]))
    assert path.points.dwell_s.tolist() == pytest.approx([20, 5])


def test_zoom_is_binned_on_a_log_scale():
    powers = np.array([0.5, 2.8, 2.9, 6.3, 6.4, 14.1, 14.2, 40])
    assert nearest_magnification(powers).tolist() == [2, 2, 4, 4, 10, 10, 20, 20]


def test_speech_labels_the_pauses_that_it_overlaps():
    assert labels((4.5, 7, "There is perineural invasion here.")) == [0, 1, 0]
    assert labels((4, 12, "There is perineural invasion here.")) == [0, 1, 1]


def test_eyes_lead_the_voice():
    stops = [(5000, 5000, 10, 3), (20_000, 5000, 20, 1), (30_000, 5000, 4, 8)]
    reading = reading_of(stops, utterances=[pa.Utterance(4, 4.6, "PNI")])
    assert pa.scanpath(reading).points[PNI].tolist() == [0, 1, 0]
    assert pa.scanpath(reading, lead_s=0).points[PNI].tolist() == [0, 0, 1]


def test_a_slow_log_shows_a_move_late_and_speech_allows_for_it():
    stops = [(5000, 5000, 10, 3.2), (20_000, 5000, 20, 3)]
    for views in (jumps(stops), jumps(stops)[::20]):
        path = pa.scanpath(pa.Reading(views, [pa.Utterance(4.1, 5, "PNI")]))
        assert path.positive().x.tolist() == [20_000]


def test_a_long_look_elsewhere_does_not_inherit_the_next_label():
    stops = [(5000, 5000, 10, 15), (20_000, 5000, 20, 4)]
    assert labels((15.1, 17.5, "Perineural invasion."), stops=stops) == [0, 1]


def test_the_lead_stops_at_what_was_said_before():
    spoken = (1, 3, "No perineural invasion here."), (3, 4, "Perineural invasion.")
    assert labels(*spoken) == [0, 1, 0]


@pytest.mark.parametrize(
    "halves",
    [
        ("there is no", "perineural invasion here"),
        ("I cannot see definite", "PNI in this nerve."),
        ("There is no...", "Perineural invasion."),
    ],
)
def test_a_denial_that_spans_two_captions_is_still_a_denial(halves):
    assert labels((4, 5, halves[0]), (5, 7, halves[1])) == [0, 0, 0]


@pytest.mark.parametrize(
    ("text", "finding", "low", "high"),
    [
        ("three plus four", "gleason", 1, 1),
        ("cribriform", "gleason", 1, 1),
        ("maybe PNI", PNI, 0.1, 0.9),
        ("no tumour at the ink", "positive_margin", 0, 0),
    ],
)
def test_spoken_forms_count(text, finding, low, high):
    assert low <= labels((5, 7, text), finding=finding)[1] <= high


def test_a_key_press_labels_the_view_on_screen():
    path = pa.scanpath(reading_of(marks=[Mark(8.1, PNI), Mark(60, "gleason")]))
    assert path.positive().x.tolist() == path.positive(PNI).x.tolist() == [31_000]


def test_which_points_count():
    silent = pa.scanpath(reading_of())
    assert silent.positive().weight.tolist() == pytest.approx([3, 5, 4])
    assert silent.positive(PNI).empty
    untrained = reading_of(utterances=[pa.Utterance(5, 7, "Lymphovascular invasion here.")])
    assert pa.scanpath(untrained).positive().empty
    assert pa.scanpath(untrained).positive("lymphovascular_invasion").x.tolist() == [20_000]
    assert len(pa.scanpath(untrained, labelled=False).positive()) == 3
    with pytest.raises(pa.InputError, match="Use one of: gleason"):
        silent.positive("PNI")


@pytest.mark.parametrize(
    ("between", "dwell"),
    [
        ([(15_000, 5000)], [0.3]),
        ([(15_000, 9000)], [1]),  # off the way
        ([(10_000, 5000), (15_000, 5000), (20_000, 5000)], [1, 1, 1]),  # a scan
    ],
)
def test_a_1_hz_sample_that_catches_a_move_counts_for_little(between, dwell):
    stops = [(5000, 5000, 10, 3), *((*at, 10, 1) for at in between), (25_000, 5000, 10, 3)]
    slow, fast = (pa.scanpath(pa.Reading(jumps(stops, hertz))).points for hertz in (1, 20))
    assert slow.dwell_s.tolist() == pytest.approx([3, *dwell, 3])
    assert fast.dwell_s.tolist() == pytest.approx([stop[3] for stop in stops])

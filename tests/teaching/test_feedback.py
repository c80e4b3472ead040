from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pathattn_lib as pa

FIRST_PLACE_ONLY = [(500, 250, 2, 3), (200, 100, 10, 1)]


def test_the_region_that_was_missed_is_named_with_the_experts_words(lesson, reading):
    compared = lesson.feedback(reading("t", *FIRST_PLACE_ONLY)).comparison
    (region,) = compared.missed
    assert (region.x, region.y, region.magnification) == pytest.approx((800, 400, 20))
    assert (region.experts, region.finding) == (2, "perineural_invasion")
    assert region.said.startswith("Perineural") and region.passed_at == pytest.approx(2)
    assert region.share == pytest.approx((6 / 8 + 4 / 8) / 2)
    assert compared.you["close_looks"] == pytest.approx(1 - region.share)


def test_low_power_is_no_close_look(lesson, reading):
    compared = lesson.feedback(reading("t", (800, 400, 4, 9))).comparison
    assert [round(region.passed_at) for region in compared.missed] == [4, 0]
    assert compared.you["close_looks"] == 0


def test_time_and_coverage(lesson, reading):
    compared = lesson.feedback(reading("t", *FIRST_PLACE_ONLY)).comparison
    assert compared.you[["2×", "4×", "10×", "20×"]].tolist() == pytest.approx([0.75, 0, 0.25, 0])
    assert compared.you["coverage"] == pytest.approx(1 * 0.5 / (8 * 4), rel=0.1)
    assert compared.experts["20×"].tolist() == pytest.approx([0.6, 0.4])


def test_a_silent_copy_of_a_speaking_expert_is_perfect(tmp_path, slide, experts):
    lesson = pa.make_lesson(tmp_path, slide, experts[0])
    feedback = lesson.feedback(replace(experts[0], utterances=()))
    assert feedback.comparison.you["agreement"] == pytest.approx(1, abs=1e-4)
    assert not feedback.comparison.missed
    assert "With one expert" in feedback.measures_html()


def test_agreement_is_between_two_readers_for_trainee_and_experts_alike(lesson, reading):
    trainee = reading("t", *FIRST_PLACE_ONLY)
    paths = [pa.scanpath(each, labelled=False) for each in (trainee, *lesson.experts)]
    pairs = np.corrcoef([pa.saliency(path, lesson.slide).values.ravel() for path in paths])
    compared = lesson.feedback(trainee).comparison
    assert compared.you["agreement"] == pytest.approx(pairs[0, 1:].mean(), abs=1e-4)
    assert compared.experts["agreement"].tolist() == pytest.approx([pairs[1, 2]] * 2, abs=1e-4)


def test_an_experts_second_reading_is_no_colleague(tmp_path, slide, experts):
    lesson = pa.make_lesson(tmp_path, slide, [experts[0], replace(experts[1], reader="first")])
    assert lesson.feedback(experts[0]).comparison.experts["agreement"].isna().all()


def test_against_logs_without_times_every_pause_weighs_the_same(tmp_path, slide, reading):
    expert = reading("e", (200, 100, 10, 0.1), (800, 400, 20, 0.1), timed=False)
    lesson = pa.make_lesson(tmp_path, slide, expert)
    compared = lesson.feedback(reading("t", (200, 100, 10, 9), (800, 400, 20, 1))).comparison
    assert compared.you[["agreement", "10×"]].tolist() == pytest.approx([1, 0.5], abs=1e-4)
    assert compared.experts["duration_s"].isna().all()


def test_findings_are_marked_against_the_key_alone(lesson, experts):
    answers = {"gleason": "4+3", "perineural_invasion": "yes", "positive_margin": True}
    page = lesson.feedback(experts[0], answers).findings_html()
    assert "on 1 of 2" in page and page.count("✓") == page.count("✗") == 1


def test_speech_stays_text(lesson, reading):
    page = lesson.feedback(reading("t", *FIRST_PLACE_ONLY))._repr_html_()
    assert "&lt;b&gt;here" in page and "<b>" not in page


def test_a_recording_without_a_pause_gets_advice_and_no_nan(lesson, reading):
    feedback = lesson.feedback(reading("t", (1, 1, 2, 0.1), (900, 1, 4, 0.1)))
    page = feedback._repr_html_()
    assert "no pause on the slide" in page and "nan" not in page.replace("Finding", "")
    assert len(feedback.plot_maps().axes[1].texts) == 2
    plt.close("all")


def test_experts_who_stay_at_low_power_leave_nothing_to_miss(tmp_path, slide, reading):
    lesson = pa.make_lesson(tmp_path, slide, reading("e", (500, 250, 2, 3)))
    feedback = lesson.feedback(reading("t", *FIRST_PLACE_ONLY))
    assert not feedback.comparison.missed and "never went" in feedback.missed_summary()

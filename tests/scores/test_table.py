import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pathattn_lib as pa
from pathattn_lib.scores.metric import Metric
from pathattn_lib.scores.published import published_ablation
from pathattn_lib.scores.table import ArmScores

VALUES = np.random.default_rng(0).normal(size=200)


def run(values, arm="a", seed=0, patients=None, kind=Metric.mean):
    patients = patients or [f"p{case}" for case in range(len(values))]
    return ArmScores(arm, seed, patients, {"nss": kind(values)})


def figure(*runs):
    return pa.score_table(runs).frame.iloc[0]


def gap(*runs):
    return pa.score_table(runs).compare("a", "b").frame.iloc[0]


@pytest.mark.parametrize("cases", [6, 200])
def test_the_interval_of_a_mean_is_close_to_students(cases):
    values = VALUES[:cases]
    row = figure(run(values))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert row["mean"] == pytest.approx(values.mean()) and row["n"] == cases
    assert (row["low"], row["high"]) == pytest.approx(expected, abs=0.12 * np.ptp(expected))


def test_more_slides_of_the_same_patients_add_no_certainty():
    once = figure(run(VALUES[:20]))
    patients = [f"p{case}" for case in range(20)] * 5
    repeated = figure(run(np.tile(VALUES[:20], 5), patients=patients))
    assert (repeated["n"], repeated["patients"]) == (100, 20)
    assert (repeated["low"], repeated["high"]) == pytest.approx((once["low"], once["high"]))


def test_intervals_cover_the_truth_with_a_dozen_patients_and_three_seeds():
    random = np.random.default_rng(0)
    covered = []
    for _ in range(200):
        values = random.normal(size=12) + random.normal(size=(3, 1)) * 0.5
        row = figure(*(run(one, seed=seed) for seed, one in enumerate(values)))
        covered.append(row["low"] < 0 < row["high"])
    assert 0.9 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("right", [0, 11])
def test_eleven_answers_all_alike_keep_wilsons_interval(right):
    row = figure(run(np.arange(11) < right, kind=Metric.share))
    expected = stats.binomtest(right, 11).proportion_ci(method="wilson")
    assert (row["low"], row["high"]) == pytest.approx(expected)


def test_a_floor_of_zeros_is_no_share():
    row = figure(run(np.zeros(11)))
    assert row["low"] == row["high"] == 0


def test_a_pooled_metric_is_resampled_as_a_whole():
    def pooled(values):
        return Metric(np.array(values), lambda sums: sums[..., 0] / sums[..., 1], np.ones(2, bool))

    assert figure(run([[1.0, 1], [0, 9]], kind=pooled))["mean"] == pytest.approx(0.1)


def test_pairing_finds_a_small_gain_that_separate_intervals_hide():
    runs = [
        run(VALUES + seed + gain, arm, seed)
        for arm, gain in (("a", 0.01), ("b", 0))
        for seed in range(3)
    ]
    row = gap(*runs)
    assert (row["low"], row["mean"], row["high"]) == pytest.approx((0.01,) * 3)


def test_pairs_follow_the_patient_and_not_the_order():
    patients = [f"p{case}" for case in range(30)]
    row = gap(run(VALUES[:40] + 1), run(VALUES[:30][::-1], "b", patients=patients[::-1]))
    assert (row["low"], row["high"], row["n"]) == pytest.approx((1, 1, 30))


def test_seeds_noise_counts_against_a_baseline_with_one_seed():
    row = gap(*(run(VALUES + seed - 0.8, seed=seed) for seed in range(3)), run(VALUES, "b"))
    assert row["mean"] == pytest.approx(0.2) and row["low"] < -1


@pytest.mark.parametrize(("ours", "theirs"), [(7, 5), (11, 11)])
def test_eleven_reports_settle_nothing(ours, theirs):
    cases = np.arange(11)
    row = gap(run(cases < ours, kind=Metric.share), run(cases < theirs, "b", kind=Metric.share))
    assert row["mean"] == pytest.approx((ours - theirs) / 11)
    assert row["low"] < -0.1 and row["high"] > 0.2


def test_cases_without_a_value_are_not_counted():
    assert figure(run([1, np.nan, 3]))[["mean", "n"]].tolist() == [2, 2]
    assert np.isnan(figure(run([1, np.nan]))["low"])
    table = pa.score_table([run([np.nan, np.nan])])
    assert table.frame["n"].tolist() == [0] and "n/a n = 0" in table.to_markdown()


@pytest.fixture
def awkward():
    arm = "=<b>x</b> | 50% & $y_1$"
    return pa.score_table([run([1, 1, 1], arm), run([2, 2, 2], "b")], note="<i>drawn</i> #1")


def test_names_and_notes_stay_text(awkward, tmp_path):
    page = awkward._repr_html_()
    assert "&lt;b&gt;x" in page and "<b>" not in page and "<i>" not in page
    row = r"| =\<b\>x\</b\> \| 50% \& \$y\_1\$ | 1.000 [1.000, 1.000] n = 3 |"
    assert row in awkward.to_markdown().splitlines()
    latex = awkward.to_latex(tmp_path / "é t.tex")
    assert r"\textbar{} 50\% \& \$y\_1\$ &" in latex and r"\#1" in latex
    assert (tmp_path / "é t.tex").read_text(encoding="utf-8") == latex
    assert awkward.compare("b", awkward.frame["arm"][0]).to_latex().isascii()

    awkward.to_csv(tmp_path / "scores.csv")
    saved = pd.read_csv(tmp_path / "scores.csv")
    assert saved["arm"][0].startswith("'=") and saved["mean"].tolist() == [1, 2]


def test_selecting_and_refusals(awkward):
    assert awkward.select(arms=["b", "absent"]).frame["mean"].tolist() == [2]
    with pytest.raises(pa.InputError, match="nss"):
        awkward.select(metrics=["bleu"])
    with pytest.raises(pa.InputError, match="'c'"):
        awkward.compare("c", "b")
    with pytest.raises(pa.InputError, match="seed twice"):
        pa.score_table([run([1]), run([2])])
    with pytest.raises(pa.InputError, match="2 cases of nss and 1 patients"):
        pa.score_table([run([1, 2], patients=["p"])])


def test_published_figures_are_marked_in_every_form(awkward):
    table = awkward.beside(published_ablation("wsi_llava"))
    published = table.frame[table.frame["metric"] == "acc_gleason"]
    assert (published["mean"] * published["n"]).round().tolist() == [7, 5]
    for text in (repr(table), table._repr_html_(), table.to_markdown(), table.to_latex()):
        assert "last layer (published, other data)" in text and "TCGA-PRAD" in text

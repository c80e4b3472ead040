import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from typer.testing import CliRunner

import pathattn_lib as pa
from pathattn_lib import paper_tables
from pathattn_lib import study as study_module
from pathattn_lib.alignment.evaluation import centre_prior
from pathattn_lib.alignment.presets import new_model
from pathattn_lib.cli import app


@pytest.fixture(scope="module")
def study(practice):
    return pa.Study(practice, "histgen", size="smoke")


def test_arms_start_alike_and_get_the_same_steps(study):
    histories = [study.run(arm).history for arm in study_module.FINE_TUNED]
    # A frozen encoder has no dropout, so `normalised` starts like text alone on its own base.
    plain = pa.fine_tune(study.base(), study.cohort, study.recipe, loss=None)
    twins = dict.fromkeys(study_module.RASTER, study.run("unaligned")) | {"normalised": plain}
    for arm, history in zip(study_module.FINE_TUNED, histories, strict=True):
        twin = twins.get(arm) or study.run("ours_off")
        assert history["text_loss"][0] == pytest.approx(twin.history["text_loss"][0])
        assert history["cases"].tolist() == histories[0]["cases"].tolist()
    models = {arm: study.arm(arm) for arm in study_module.ARMS + study_module.CONTROLS}
    assert len({model.fingerprint() for model in models.values()}) == 10
    raster = [arm for arm, model in models.items() if model.settings.order == "raster"]
    assert raster == ["zero_shot", "unaligned", "paper", "all_layers", "paper_tuned"]
    assert not {c.patient for c in study.base_cases} & {c.patient for c in study.train_cases}


def test_the_table_holds_what_the_arms_wrote(study, practice):
    table = study.scores("val")
    figures = table.frame.set_index(["arm", "metric"])["mean"]
    cases, model = practice.split("val"), study.arm("paper")
    reports = [pa.generate(model, practice.bag(case)) for case in cases]
    texts = pa.text_scores([r.text for r in reports], [case.report for case in cases])
    kl = [
        pa.map_scores(report.support, case.saliency(), tissue=pa.find_tissue(case.slide()))["kl"]
        for report, case in zip(reports, cases, strict=True)
    ]
    assert figures["paper", "bleu_1"] == pytest.approx(texts["bleu_1"])
    assert figures["paper", "kl"] == pytest.approx(np.mean(kl), abs=1e-4)
    assert (figures["flat", "nss"], figures["flat", "auc"]) == (0, 0.5)
    assert figures["readers", "nss"] > 0
    assert figures["centre", "kl"] != figures["flat", "kl"]
    seen = Counter(c.extra["gleason"] for c in study.base_cases + study.train_cases)
    share = np.mean([case.extra["gleason"] == seen.most_common(1)[0][0] for case in cases])
    assert figures["commonest", "acc_gleason"] == pytest.approx(share)
    assert practice.note in table.note


def test_results_are_kept_until_a_setting_changes(study, practice, monkeypatch):
    first = study.results("paper")
    assert not pa.Study(practice, "histgen", size="smoke", epochs=1).results("paper").equals(first)
    monkeypatch.setattr(study_module, "evaluate", lambda *_: pytest.fail("computed again"))
    pd.testing.assert_frame_equal(
        pa.Study(practice, "histgen", size="smoke").results("paper"), first
    )


def test_results_are_computed_again_when_the_code_changes(study, monkeypatch):
    first = study.results("zero_shot")
    monkeypatch.setattr(study_module, "_code_digest", lambda: "edited")
    monkeypatch.setattr(study_module, "evaluate", lambda *_: first.assign(kl=7.0))
    assert (study.results("zero_shot")["kl"] == 7).all()


def test_a_cohort_without_a_base_split_lends_its_unread_patients(practice, tmp_path):
    folder = shutil.copytree(practice.folder, tmp_path / "cohort")
    cases = folder / "cases.csv"
    cases.write_bytes(cases.read_bytes().replace(b",base,", b",train,"))
    study = pa.Study(pa.open_cohort(folder), "histgen", size="smoke")
    assert [c.slide_id for c in study.base_cases] == [c.slide_id for c in practice.split("base")]
    assert all(case.has_readings for case in study.train_cases)


def test_a_given_model_is_the_base_and_stays_as_it_was(study, practice):
    model = study.base()
    before = model.fingerprint()
    assert pa.Study(practice, model, size="smoke").run("ours").folder == study.run("ours").folder
    assert model.fingerprint() == before


def test_results_follow_a_given_model_that_changes(study, practice):
    model = study.base()
    given = pa.Study(practice, model, size="smoke")
    before = given.results("zero_shot")
    model.standardise(np.eye(384))
    after = pa.evaluate(model, practice, practice.split("val"))
    assert not np.allclose(before["kl"], after["kl"])
    np.testing.assert_allclose(given.results("zero_shot")["kl"], after["kl"], rtol=1e-4)


def test_a_setting_that_the_arms_would_override_is_refused(practice):
    with pytest.raises(pa.InputError, match="its own loss"):
        pa.Study(practice, "histgen", size="smoke", loss="paper")


def test_the_centre_prior_is_the_tissues_gaussian():
    tissue = pa.Heatmap(np.tri(6, 9, 2, dtype=np.float32), (100, 0, 900, 600))
    inside = tissue.centres()[tissue.values.ravel() > 0]
    density = multivariate_normal(inside.mean(0), np.cov(inside.T, bias=True)).pdf(tissue.centres())
    found = centre_prior(tissue).values.ravel()
    np.testing.assert_allclose(found, density / density.max(), rtol=1e-4)


@pytest.mark.parametrize("kind", ["histgen", "wsi_llava"])
def test_each_seed_starts_from_its_own_weights(practice, kind):
    cases = practice.split("base")
    models = [new_model(kind, "smoke", practice, cases, seed) for seed in (0, 0, 1)]
    sums = [sum(weight.detach().double().sum() for weight in m.parameters()) for m in models]
    assert sums[0] == sums[1] != sums[2]


def test_the_command_pools_seeds_into_the_papers_tables(practice, tmp_path):
    options = ["--model", "histgen", "--seeds", "2", "--size", "smoke", "--to", str(tmp_path)]
    done = CliRunner().invoke(app, ["reproduce", str(practice.folder), *options])
    assert done.exit_code == 0, done.output
    written = pd.read_csv(tmp_path / "histgen-visual-support.csv").set_index(["arm", "metric"])
    studies = [pa.Study(practice, "histgen", size="smoke", seed=seed) for seed in (0, 1)]
    each = [study.results("paper", "test")["kl"].mean() for study in studies]
    assert each[0] != each[1]
    assert written.at[("paper", "kl"), "mean"] == pytest.approx(np.mean(each))
    assert "published" in (tmp_path / "histgen-layer-ablation.md").read_text(encoding="utf-8")
    for figure in ("visual-support", "arms", "planning"):
        assert (tmp_path / f"histgen-{figure}.png").read_bytes().startswith(b"\x89PNG")
    results = pd.read_csv(tmp_path / "histgen-results.csv").set_index(["arm", "metric"])["mean"]
    gain = results["ours", "kl"] - results["shuffled", "kl"]
    assert results["ours − shuffled", "kl"] == pytest.approx(gain)
    assert results["Slides read: 6 − ours_off", "kl"] == results["ours − ours_off", "kl"]


def test_fewer_readings_leave_every_report_in_training(study):
    run = study.with_readings(2).run("ours")
    assert (run.aligned_cases, run.text_only_cases) == (2, 4)
    for case, fewer in zip(
        study.train_cases, study.with_readings(expertise="resident").train_cases, strict=True
    ):
        residents = [r.reader for r in case.readings() if r.expertise == "resident"]
        assert [reading.reader for reading in fewer.readings()] == residents[:1]
    assert study.run("ours").aligned_cases == 6


def test_the_figure_leaves_out_the_maps_of_a_bag_without_positions(study, monkeypatch):
    bag = study.cohort.bag

    def unplaced(case):
        return pa.Bag(bag(case).features) if case.split == "test" else bag(case)

    monkeypatch.setattr(study.cohort, "bag", unplaced)
    monkeypatch.setattr(paper_tables, "plot_comparison", lambda slide, maps, *_, **__: list(maps))
    assert paper_tables._one_slide(study) == ["Readers", "Mask"]

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

import pathattn_lib as pa
from pathattn_lib.alignment import examples as examples_module
from pathattn_lib.alignment import passes
from pathattn_lib.alignment.examples import Examples, varied
from pathattn_lib.alignment.objective import accumulate_gradients, teacher_forced
from pathattn_lib.alignment.presets import new_model
from pathattn_lib.alignment.training import _choose_weights
from tests.alignment.small_runs import RECIPE, gradients, small_model

KINDS = ["histgen", "wsi_llava"]


@pytest.fixture(scope="module", params=KINDS)
def adapted(request, practice):
    model = small_model(practice, request.param)
    _choose_weights(model, replace(RECIPE, lora_dropout=0))
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if "lora_B" in name:
                weight.normal_(0, 0.02, generator=torch.Generator().manual_seed(0))
    return model


@pytest.mark.parametrize("layers", ["last", "all"])
def test_a_batch_gives_the_objective_worked_case_by_case(adapted, practice, layers):
    examples = Examples(adapted.eval(), practice, practice.split("train"), RECIPE)
    batch = [examples.get(i) for i in range(3)]
    batch[1] = replace(batch[1], human=None)
    log_probs, divergences = [], []
    for example in batch:
        with pa.AttentionTap(adapted, layers) as tap:
            forced = teacher_forced(adapted, [example])
        log_probs += forced.log_probs[forced.answer_rows].tolist()
        if example.human is not None:
            each = []
            for rows, human in zip(example.rows, example.human, strict=True):
                queries = forced.answer_rows.masked_scatter(forced.answer_rows, torch.tensor(rows))
                q = tap.attention(queries, forced.image_columns).detach()
                p = torch.tensor(human / human.sum())
                each.append(torch.xlogy(p, p * q.sum(-1, keepdim=True) / q).sum(-1).mean())
            divergences.append(np.mean(each))
    losses = accumulate_gradients(adapted, batch, replace(RECIPE, layers=layers))
    assert losses["text_loss"] == pytest.approx(-np.mean(log_probs), rel=1e-4)
    assert losses["alignment_loss"] == pytest.approx(np.mean(divergences), rel=1e-3)
    assert losses["aligned_cases"] == 2


def test_accumulation_gives_the_whole_batch_gradient(adapted, practice):
    whole = gradients(adapted, practice, range(5), micro_batch=5)
    parts = gradients(adapted, practice, range(5), micro_batch=2)
    assert whole.norm() > 0
    assert (parts - whole).norm() < 1e-4 * whole.norm()


def test_lambda_scales_the_alignment_gradient(adapted, practice):
    none, once, thrice = (gradients(adapted, practice, range(2), weight=w) for w in (0, 1, 3))
    assert (once - none).norm() > 0
    assert ((thrice - none) - 3 * (once - none)).norm() < 1e-2 * (thrice - none).norm()


def test_bf16_gradients_point_the_same_way(adapted, practice):
    exact = gradients(adapted, practice, range(2))
    rounded = gradients(adapted, practice, range(2), precision="bf16")
    assert not torch.equal(exact, rounded)
    assert torch.cosine_similarity(exact, rounded, dim=0) > 0.95


@pytest.mark.parametrize("kind", KINDS)
def test_gradient_checkpointing_changes_no_loss(kind, practice, tmp_path):
    plain, recomputed = (
        pa.fine_tune(
            small_model(practice, kind),
            practice,
            RECIPE,
            folder=tmp_path,
            gradient_checkpointing=on,
        ).history
        for on in (False, True)
    )
    np.testing.assert_allclose(recomputed, plain, rtol=1e-3)


def test_the_normalised_loss_moves_attention_to_the_readers(practice, tmp_path):
    def kl(loss):
        model = small_model(practice)
        pa.fine_tune(
            model, practice, loss=loss, lora_rank=None, epochs=25, select=None, folder=tmp_path
        )
        return pa.evaluate(model, practice, practice.split("train"))["kl"].mean()

    assert kl("normalised") < kl(None)


def test_cases_that_cannot_teach_attention_train_on_text_and_are_counted(practice, tmp_path):
    cases = practice.split("train") + practice.split("base")[:2]
    run = pa.fine_tune(small_model(practice), practice, cases=cases, epochs=1, folder=tmp_path)
    assert (run.aligned_cases, run.text_only_cases) == (len(cases) - 2, 2)
    assert all(weight.isfinite().all() for weight in run.model.parameters())


def test_an_empty_map_and_a_bag_of_one_region_give_the_text_gradient(practice):
    model = small_model(practice).eval()
    case = practice.split("train")[0]
    whole = Examples(model, practice, [case], RECIPE).get(0)
    one_region = model.slide_input(practice.bag(case).take([0]))
    batch = [
        replace(whole, human=whole.human * 0),
        replace(whole, slide=one_region, human=np.ones((len(whole.rows), 1))),
    ]
    twin = copy.deepcopy(model)
    losses = accumulate_gradients(model, batch, RECIPE)
    accumulate_gradients(twin, batch, replace(RECIPE, loss=None))
    assert losses["aligned_cases"] == 0
    for ours, plain in zip(model.parameters(), twin.parameters(), strict=True):
        assert torch.equal(ours.grad, plain.grad)


def test_no_reading_at_all_is_said(practice, tmp_path):
    with pytest.warns(UserWarning, match="text alone"):
        pa.fine_tune(
            small_model(practice), practice, cases=practice.split("base"), epochs=1, folder=tmp_path
        )


def test_the_best_validation_epoch_is_kept(practice, tmp_path):
    model = small_model(practice)
    settings = {"lora_rank": None, "epochs": 40, "learning_rate": 5e-3, "precision": "float32"}
    run = pa.fine_tune(model, practice, loss=None, folder=tmp_path, **settings)
    scores = run.history["val_loss"].dropna()
    assert scores.iloc[-1] > scores.min() + 0.01  # six cases overfit
    examples = Examples(model, practice, practice.split("val"), pa.Recipe(loss=None))
    forced = teacher_forced(model, [examples.get(i) for i in range(len(examples))])
    loss = -forced.log_probs[forced.answer_rows].mean().item()
    assert loss == pytest.approx(scores.min(), abs=1e-4)


def test_histgens_own_recipe_selects_on_bleu(practice, tmp_path):
    settings = {"optimiser": "histgen", "select": "bleu_4", "epochs": 2}
    run = pa.fine_tune(small_model(practice), practice, folder=tmp_path, **settings)
    assert run.history["val_bleu_4"].count() == 2
    assert [run.recipe.rate_factor(step, 10) for step in (0, 9, 10, 20)] == [1, 1, 0.8, 0.8**2]


def test_a_frozen_encoder_sees_each_slide_once(practice, tmp_path):
    model, calls = small_model(practice), []
    model.encoder.register_forward_hook(lambda *_: calls.append(1))
    pa.fine_tune(model, practice, adapt_encoder=False, epochs=3, folder=tmp_path)
    assert len(calls) == len(practice.split("train")) + len(practice.split("val"))


def test_bags_beyond_the_memory_limit_are_read_again(practice, monkeypatch):
    model, cases = small_model(practice), practice.split("train")
    monkeypatch.setattr(examples_module, "MEMORY_BYTES", practice.bag(cases[0]).features.nbytes)
    examples = Examples(model, practice, cases, pa.Recipe(loss=None))
    assert examples.get(0) is examples.get(0)
    assert examples.get(1) is not examples.get(1)


@pytest.mark.parametrize("order", [None, "raster"])
def test_a_varied_example_keeps_each_patch_with_its_part_of_the_map(practice, order):
    model = new_model("histgen", "smoke", practice, practice.split("train"), 0, order)
    case = practice.split("train")[0]
    bag, rows = practice.bag(case), varied(model, practice.bag(case), np.random.default_rng(1))
    assert list(rows) != sorted(rows) and len(set(rows)) == len(rows) >= 0.7 * len(bag) - 1
    examples = Examples(model, practice, [case], pa.Recipe(loss="normalised"))
    example = examples.get(0, np.random.default_rng(1))
    np.testing.assert_array_equal(example.slide.values, bag.features[rows])
    as_given = small_model(practice).token_map(bag.take(rows))
    np.testing.assert_allclose(example.human[0], as_given.to_tokens(case.saliency()), rtol=1e-5)
    in_lines = any((np.diff(v) >= 0).all() for v in (*bag.coords[rows].T, *-bag.coords[rows].T))
    assert in_lines == (order == "raster")


@pytest.mark.parametrize("kind", ["histgen", "wsi_llava"])
def test_a_model_with_an_order_reads_any_bag_in_it(practice, kind, tmp_path):
    cases = practice.split("train")
    plain, raster = (new_model(kind, "smoke", practice, cases, 0, o) for o in (None, "raster"))
    bag = practice.bag(cases[0])
    expected = pa.generate(plain, bag.ordered("raster"))
    found = pa.generate(pa.load_model(raster.save(tmp_path / "model")), bag)
    np.testing.assert_allclose(found.support.values, expected.support.values, atol=1e-5)
    assert pa.faithfulness(raster, bag) == pytest.approx(
        pa.faithfulness(plain, bag.ordered("raster")), abs=1e-5
    )


@pytest.mark.parametrize(("loss", "adapted"), [("findings", True), ("paper", False)])
def test_only_the_default_recipe_adapts_histgens_encoder(practice, tmp_path, loss, adapted):
    model = small_model(practice)
    before = model.encoder.pool_output.weight.detach().clone()
    run = pa.fine_tune(model, practice, loss=loss, epochs=1, folder=tmp_path)
    after = pa.load_run(run.folder).model.merge_adapters().encoder.pool_output.weight
    assert torch.equal(before, after) != adapted
    assert run.recipe.alignment_weight == (0.3 if adapted else 1)


@pytest.mark.parametrize(
    "setting", [{"loss": "normalized"}, {"epochs": 0}, {"epochs": 0.5}, {"weight": -1}]
)
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(pa.InputError, match=next(iter(setting))):
        pa.Recipe(**setting)


@pytest.mark.parametrize("order", ["hilbert", "raster"])
def test_official_weights_keep_their_order_in_a_varied_bag(practice, order):
    model = pa.HistGen.untrained(["Benign."], 384, official_order=True)
    bag = practice.bag(practice.cases[0]).ordered(order)
    place = {tuple(xy): row for row, xy in enumerate(model.arranged(bag).coords)}
    for seed in range(8):
        read = bag.take(varied(model, bag, np.random.default_rng(seed)))
        rows = [place[tuple(xy)] for xy in read.coords]
        assert rows == sorted(rows)


def test_numpy_numbers_are_settings_too(practice, tmp_path):
    settings = {"epochs": np.int64(1), "seed": np.int64(3), "weight": np.float32(0.5)}
    run = pa.fine_tune(small_model(practice), practice, folder=tmp_path, **settings)
    assert pa.load_run(run.folder).recipe == pa.Recipe(epochs=1, seed=3, weight=0.5)


def test_large_slides_end_a_pass_early_and_leave_the_gradient_as_it_is(practice, monkeypatch):
    model, sizes = small_model(practice), []
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    whole = gradients(model, practice, range(4))
    monkeypatch.setattr(passes, "PASS_PATCHES", 2)
    torch.testing.assert_close(gradients(model, practice, range(4)), whole, atol=1e-5, rtol=1e-3)
    assert sizes == [4, 1, 1, 1, 1]

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from pathattn_lib.errors import InputError
from pathattn_lib.slides import encoder as encoder_module
from pathattn_lib.slides.encoder import encode, load_encoder
from pathattn_lib.slides.patches import patch_grid
from pathattn_lib.slides.slide import open_slide

MEAN, STD = [0.7, 0.5, 0.6], [0.2, 0.3, 0.1]
SMALL = {"patch_um": 64, "out_px": 32}
VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VIT |= {"image_size": 16, "patch_size": 8}


def save_model(folder, kind="vit", seed=0):
    """A tiny model with random weights, as `save_pretrained` leaves it."""
    torch.manual_seed(seed)
    if kind == "vit":
        model = transformers.ViTModel(transformers.ViTConfig(**VIT), add_pooling_layer=False)
    else:
        sizes = {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]}
        model = transformers.ResNetModel(transformers.ResNetConfig(**sizes))
    model.save_pretrained(folder)
    settings = json.dumps({"image_mean": MEAN, "image_std": STD, "do_normalize": True})
    (folder / "preprocessor_config.json").write_text(settings, encoding="utf-8")
    return model.eval()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "tiny vit"
    save_model(folder)
    return folder


@pytest.fixture
def slide(make_slide, texture):
    return make_slide(texture(448, 320), mpp=1, name="case.tiff")


def forbid_encoding(monkeypatch):
    monkeypatch.setattr(encoder_module, "load_network", lambda *_: pytest.fail("a cache miss"))


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_features_are_the_models_own_for_each_patch(slide, tmp_path, kind, monkeypatch):
    network = save_model(tmp_path / kind, kind)
    monkeypatch.setattr(encoder_module, "READ_AHEAD_PX", 1)
    bag = encode(slide, tmp_path / kind, **SMALL)
    assert np.array_equal(bag.coords, patch_grid(slide, 64)[0])
    assert (len(bag), bag.patch_px, bag.slide_size, bag.encoder) == (35, 64, (448, 320), kind)
    pixels = [slide.read_region((x, y, 64, 64), (32, 32)) for x, y in bag.coords]
    pixels = torch.tensor((np.array(pixels) / 255 - MEAN) / STD).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        if kind == "vit":
            expected = network(pixels, interpolate_pos_encoding=True).last_hidden_state[:, 0]
        else:
            expected = network(pixels).last_hidden_state.mean((2, 3))
    assert np.allclose(bag.features, expected.numpy(), atol=1e-4)


def test_the_cache_survives_a_move_and_a_hit_loads_no_torch(slide, model, tmp_path):
    bag = encode(slide, model, cache=tmp_path / "features", **SMALL)
    assert len(list(tmp_path.glob("features/5x_32px_0px_overlap/features_tiny_vit_*/case.h5"))) == 1
    moved = shutil.copytree(model, tmp_path / "moved" / model.name).parent
    shutil.move(tmp_path / "features", moved)
    shutil.copy(slide.path, moved)
    script = (
        "import sys, pathattn_lib as pa\n"
        f"bag = pa.encode(pa.open_slide('case.tiff'), 'tiny vit', cache='features', **{SMALL})\n"
        "print('torch' in sys.modules, bag.features[3, 1])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=moved, text=True)
    assert printed.split() == ["False", str(bag.features[3, 1])]


def test_the_cache_never_serves_another_slide_or_resolution(
    slide, model, make_slide, texture, tmp_path, monkeypatch
):
    namesake = make_slide(texture(448, 320, seed=1), mpp=1, name="other/case.tiff")
    jobs = [
        (slide, SMALL),
        (namesake, SMALL),
        (open_slide(slide.path, mpp=2), SMALL),
        (slide, {"patch_um": 128, "out_px": 32}),
        (slide, {"patch_um": 64, "out_px": 16}),
    ]
    fresh = [encode(job, model, **sizes).features for job, sizes in jobs]
    for _ in ("first", "again, with nothing overwritten"):
        for (job, sizes), expected in zip(jobs, fresh, strict=True):
            bag = encode(job, model, cache=tmp_path / "features", **sizes)
            assert bag.name == "case" and np.array_equal(bag.features, expected)
        forbid_encoding(monkeypatch)


def test_changed_weights_in_the_same_folder_are_noticed(slide, tmp_path):
    features = []
    for seed in (0, 1):
        save_model(tmp_path / "model", seed=seed)
        features.append(encode(slide, tmp_path / "model", cache=tmp_path / "f", **SMALL).features)
    assert not np.allclose(*features, atol=0.01)


def test_a_new_revision_of_a_hub_model_is_noticed(slide, tmp_path, monkeypatch):
    def features(revision, seed):
        save_model(tmp_path / str(seed), seed=seed)
        network = load_encoder(tmp_path / str(seed))
        with monkeypatch.context() as patch:
            patch.setattr(encoder_module, "load_network", lambda *_: network)
            patch.setattr(encoder_module, "_hub_revision", lambda _: revision)
            return encode(slide, "lab/model", cache=tmp_path / "f", **SMALL).features

    first = features("aaa", seed=0)
    assert not np.allclose(features("bbb", seed=1), first, atol=0.01)
    assert np.array_equal(features("", seed=2), first)  # on a machine that lacks the model


def test_a_damaged_cache_file_is_made_again(slide, model, tmp_path, monkeypatch):
    bag = encode(slide, model, cache=tmp_path / "f", **SMALL)
    (path,) = tmp_path.glob("f/*/*/case.h5")
    path.write_bytes(path.read_bytes()[:-100])
    assert np.array_equal(
        encode(slide, model, cache=tmp_path / "f", **SMALL).features, bag.features
    )
    forbid_encoding(monkeypatch)
    assert len(encode(slide, model, cache=tmp_path / "f", **SMALL)) == len(bag)


def test_a_slide_without_tissue_is_refused(make_slide, model):
    with pytest.raises(InputError, match="H&E tissue"):
        encode(make_slide(np.full((300, 300, 3), 245, np.uint8)), model, **SMALL)


def test_patches_too_small_for_the_model_are_refused(slide, model):
    with pytest.raises(InputError, match="out_px"):
        encode(slide, model, patch_um=64, out_px=4)


def test_folders_that_are_no_encoder_are_refused(model, tmp_path):
    with pytest.raises(InputError, match="as an encoder"):
        load_encoder(tmp_path)
    deeper = shutil.copytree(model, tmp_path / "deeper")
    transformers.ViTConfig(**VIT | {"num_hidden_layers": 2}).save_pretrained(deeper)
    with pytest.raises(InputError, match="would be random"):
        load_encoder(deeper)
    text = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, vocab_size=9)
    transformers.GPT2Model(text).save_pretrained(tmp_path / "text")
    with pytest.raises(InputError, match="not an image model"):
        load_encoder(tmp_path / "text")


@pytest.mark.parametrize("architecture", ["resnet10t", "vit_tiny_patch16_224"])
def test_a_timm_folder(slide, tmp_path, architecture):
    timm = pytest.importorskip("timm")
    network = timm.create_model(architecture, num_classes=3).eval()
    timm.models._hub.save_for_hf(network, tmp_path / "timm", safe_serialization=True)
    config = timm.data.resolve_model_data_config(network)
    for out_px in (224, 64, 224):
        bag = encode(slide, tmp_path / "timm", patch_um=320, out_px=out_px)
    pixels = (slide.read_patches(bag.coords, 320, 224) / 255 - config["mean"]) / config["std"]
    with torch.no_grad():
        hidden = network.forward_features(torch.tensor(pixels).float().permute(0, 3, 1, 2))
        assert np.allclose(bag.features, network.forward_head(hidden, pre_logits=True), atol=1e-4)

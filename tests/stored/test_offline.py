"""The default models with no network, which here means that no host's name resolves."""

import shutil
import socket
import time
from fnmatch import fnmatch

import huggingface_hub
import pytest
from huggingface_hub import constants

import pathattn_lib as pa
from pathattn_lib.models.wsi_llava.model import DEFAULT_MODEL
from pathattn_lib.pretrained import cached_copy, load_pretrained
from pathattn_lib.readings import transcribe
from pathattn_lib.slides.encoder import DEFAULT_ENCODER
from pathattn_lib.slides.networks import load_network
from tests.stored.faults import FROZEN

WHISPER = "openai/whisper-tiny"


def encode_a_practice_slide(practice, tmp_path):
    load_network.cache_clear()
    folder = tmp_path / "practice"
    if not folder.exists():
        shutil.copytree(practice.folder, folder, ignore=shutil.ignore_patterns("features"))
    shutil.rmtree(folder / "features", ignore_errors=True)
    cohort = pa.open_cohort(folder)
    return cohort.encode(cohort.cases[:1]), cohort.bag(cohort.cases[0]).features.tolist()


def make_a_language_model(*_):
    return pa.WsiLlava.from_pretrained(layers=1).tokenize("Gleason 3+4")


def listen(*_):
    transcribe._load.cache_clear()
    return pa.transcribe(FROZEN / "cohort/readings/one.wav", WHISPER)


USES = {
    DEFAULT_ENCODER: encode_a_practice_slide,
    DEFAULT_MODEL: make_a_language_model,
    WHISPER: listen,
}


@pytest.fixture
def unplug(monkeypatch, tmp_path):
    """Leave this machine with an empty model cache. Returns the hosts asked for from then on."""

    def cut():
        asked = []

        def resolve(host, *_, **__):
            asked.append(host)
            raise socket.gaierror("no network")

        huggingface_hub.close_session()
        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("waited to try again"))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        return asked

    return cut


@pytest.mark.parametrize("name", USES)
def test_the_advice_comes_at_once_and_works(name, practice, tmp_path, unplug):
    online = USES[name](practice, tmp_path)
    downloaded, asked = cached_copy(name).parents[1], unplug()

    with pytest.raises(pa.InputError, match=f"`hf download {name} --cache-dir FOLDER`") as caught:
        USES[name](practice, tmp_path)
    assert f"into {tmp_path / 'cache'} on this one" in str(caught.value)

    shutil.copytree(downloaded / "refs", tmp_path / "cache" / downloaded.name / "refs")
    shutil.copytree(downloaded / "snapshots", tmp_path / "cache" / downloaded.name / "snapshots")
    asked.clear()
    assert (USES[name](practice, tmp_path), asked) == (online, [])
    shutil.rmtree(tmp_path / "cache")


def test_weights_come_last_so_that_a_broken_download_is_never_taken_for_whole(monkeypatch, unplug):
    small = ["generation_config.json", "tokenizer.model", "merges.txt", "chat_template.jinja"]
    arrived = []

    def download(name, allow_patterns, ignore_patterns):
        for file in [*small, "model.safetensors"]:
            if any(fnmatch(file, pattern) for pattern in allow_patterns):
                arrived.append(file)

    class Loader:
        def from_pretrained(name):
            arrived.append("model.safetensors")

    unplug()
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url: None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    load_pretrained(Loader, "some/model")
    assert arrived == [*small, "model.safetensors"]


def test_a_folder_without_weights_is_not_blamed_on_the_network(tmp_path, unplug):
    source = next(FROZEN.glob("runs/bases/*/language_model"))
    folder = shutil.copytree(source, tmp_path / "a", ignore=shutil.ignore_patterns("model.*"))
    asked = unplug()
    with pytest.raises(pa.InputError, match="whole folder"):
        pa.WsiLlava.from_pretrained(folder)
    assert asked == []

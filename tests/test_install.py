"""What a built package holds, and the notebooks that `pathattn notebooks` copies out of it."""

import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import nbformat
import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from typer.testing import CliRunner

from pathattn_lib import notebooks
from pathattn_lib.cli import app

ROOT = Path(__file__).parents[1]
NOTEBOOKS = sorted(path.name for path in ROOT.glob("notebooks/[0-9]*.ipynb"))
JUNK = [
    "data/recordings/junk.json",
    "junk.svs",
    "notebooks/junk.ipynb",
    "notebooks/lessons/junk.json",
    "notebooks/.ipynb_checkpoints/01_junk.ipynb",
    "docs/.ipynb_checkpoints/junk.md",
    "pathattn_lib/views/js/node_modules/junk.js",
]


def build(builder, source, into):
    return next(builder(str(source)).build(directory=str(into), versions=["standard"]))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The unpacked sdist and wheel of a checkout that someone has worked in."""
    home = tmp_path_factory.mktemp("built é")
    source = home / "checkout"
    for name in ("pathattn_lib", "notebooks", "docs"):
        skipped = shutil.ignore_patterns("__pycache__", "node_modules")
        shutil.copytree(ROOT / name, source / name, ignore=skipped)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    for name in JUNK:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(b"junk")
    with tarfile.open(build(SdistBuilder, source, home)) as sdist:
        sdist_names = {name.partition("/")[2] for name in sdist.getnames()}
    with zipfile.ZipFile(build(WheelBuilder, source, home)) as wheel:
        wheel.extractall(home / "site")
    return sdist_names, home / "site"


def files(folder):
    found = filter(Path.is_file, folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def copy(folder):
    return CliRunner().invoke(app, ["notebooks", str(folder)], catch_exceptions=False)


def test_the_wheel_carries_the_viewer_and_its_licences(built):
    wheel = files(built[1])
    for name in ("views/static/viewer.js", "views/js/loader.js", "cohorts/tiles.csv"):
        assert wheel[f"pathattn_lib/{name}"] == (ROOT / "pathattn_lib" / name).read_bytes()
    (licences,) = built[1].glob("*.dist-info/licenses")
    assert b"Apache License" in files(licences)["LICENSE"]
    assert b"OpenSeadragon" in files(licences)["pathattn_lib/views/static/LICENSES.txt"]
    assert {path.name for path in built[1].iterdir()} == {"pathattn_lib", licences.parent.name}


def test_neither_package_takes_a_users_files(built):
    sdist, site = built
    assert [name for name in [*sdist, *files(site)] if "junk" in name] == []
    assert {f"notebooks/{name}" for name in NOTEBOOKS} | {"docs/images/viewer.jpg"} <= sdist


def test_a_wheel_copies_out_what_a_checkout_does(built, tmp_path):
    code = "from pathattn_lib import cli; print(ascii(cli.__file__)); cli.app()"
    command = [sys.executable, "-B", "-c", code, "notebooks", tmp_path / "wheel"]
    said = subprocess.check_output(command, cwd=built[1])
    assert ascii(str(built[1] / "pathattn_lib" / "cli.py")).encode() in said
    copy(tmp_path / "checkout")
    assert files(tmp_path / "wheel") == files(tmp_path / "checkout")
    assert sorted(path.name for path in tmp_path.glob("wheel/*.ipynb")) == NOTEBOOKS


def test_no_link_in_the_copies_is_dead(tmp_path):
    copy(tmp_path)
    texts = {path: path.read_text(encoding="utf-8") for path in tmp_path.rglob("*.md")}
    for path in tmp_path.glob("*.ipynb"):
        cells = nbformat.read(path, as_version=4).cells
        texts[path] = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    links = [
        path.parent / link
        for path, text in texts.items()
        for link in re.findall(r"\]\((?!https?:)([^)#]+\.\w+)[)#]", text)
    ]
    assert len(links) > 20
    assert [link for link in links if not link.exists()] == []


def test_a_second_copy_fills_gaps_and_keeps_the_users_work(tmp_path):
    folder = tmp_path / "Zoë's $course"
    copy(folder)
    edited, deleted, untouched = NOTEBOOKS[:3]
    (folder / edited).write_bytes(b"my work")
    (folder / "notes.txt").write_bytes(b"my notes")
    before = files(folder)
    (folder / deleted).unlink()
    said = copy(folder).output.splitlines()
    assert files(folder) == before
    assert [line for line in said if line.startswith("wrote")] == [f"wrote {deleted}"]
    assert {f"kept  {edited} (yours differs)", f"kept  {untouched}"} <= set(said)
    assert [shlex.split(line) for line in said[-2:]] == [["cd", str(folder)], ["jupyter", "lab"]]


def test_a_full_disk_leaves_no_half_file_to_be_kept_next_time(tmp_path, monkeypatch):
    def write_half(path, content):
        path.write_text("half", encoding="utf-8")
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    result = copy(tmp_path)
    assert result.exit_code == 1 and "No space left" in result.output
    assert files(tmp_path) == {}


def test_it_says_how_to_get_jupyterlab_only_where_that_is_missing(tmp_path, monkeypatch):
    assert "pip install" not in copy(tmp_path).output
    monkeypatch.setattr(notebooks, "find_spec", lambda name: None)
    assert "pip install jupyterlab" in copy(tmp_path).output


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "mine").write_bytes(b"mine")
    result = copy(tmp_path / "mine")
    assert result.exit_code == 1 and "is a file" in result.output
    assert files(tmp_path) == {"mine": b"mine"}

"""One JupyterLab and one Chromium for all browser tests."""

import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.browser.lab import find_chromium, open_notebook, start_chromium, start_lab
from tests.browser.marked import write_marked_slide

SPOKEN = "There is perineural invasion here."


def require(program, found):
    """Skip without a program, except in CI, where a skip would hide the loss of these tests."""
    if not found:
        stop = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        stop(f"{program} is not on PATH (PATHATTN_CHROMIUM may name another Chromium)")


@pytest.fixture(scope="package")
def microphone_file(tmp_path_factory):
    return tmp_path_factory.mktemp("voice") / "voice.wav"


@pytest.fixture
def voice(microphone_file):
    """Make the browser's microphone say `SPOKEN`, in a synthetic voice, after 4 s of silence."""
    require("espeak-ng", shutil.which("espeak-ng"))
    script = f'<speak>,<break time="4s"/>{SPOKEN}</speak>'
    subprocess.run(["espeak-ng", "-m", "-s", "140", "-w", microphone_file, script], check=True)
    return microphone_file


@pytest.fixture(scope="package")
def chromium(microphone_file):
    require("chromium", find_chromium())
    with start_chromium(microphone_file) as browser:
        yield browser


@pytest.fixture(scope="package")
def lab(chromium, tmp_path_factory):
    with start_lab(tmp_path_factory.mktemp("lab")) as server:
        yield server


@pytest.fixture
def new_notebook(lab, chromium):
    """`new_notebook(source=None)` opens a copy of a notebook, or an empty one, in a new kernel."""
    opened = []
    with ExitStack() as stack:

        def open_one(source=None):
            opened.append(stack.enter_context(open_notebook(lab, chromium, source)))
            return opened[-1]

        yield open_one
    for each in opened:
        each.check()


@pytest.fixture(scope="package")
def preamble(lab):
    """Code that imports `pa`, `np` and `Path`, and opens the marked slide as `slide`."""
    write_marked_slide(lab.root / "marked.tiff")
    imports = "from pathlib import Path\nimport numpy as np\nimport pathattn_lib as pa"
    return f"{imports}\nslide = pa.open_slide('marked.tiff')"


@pytest.fixture(scope="package")
def shared_notebook(lab, chromium, preamble):
    with open_notebook(lab, chromium) as opened:
        opened.run(preamble)
        yield opened


@pytest.fixture
def notebook(shared_notebook):
    """An empty notebook whose kernel has served other tests, and has run the `preamble`."""
    shared_notebook.clear()
    yield shared_notebook
    shared_notebook.check()

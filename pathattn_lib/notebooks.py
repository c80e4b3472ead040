"""Copies of the notebooks, and of the manual that they link to, for people with no checkout."""

import os
import shlex
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from pathattn_lib.errors import InputError
from pathattn_lib.storage import atomic

_PACKAGE = Path(__file__).parent
# A wheel has notebooks/ and docs/ in bundled/. A checkout has them beside the package.
_SOURCE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def copy_notebooks(folder: Path) -> Iterator[str]:
    """Write the files that `folder` lacks and change none that it has, yielding what to tell."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the notebooks.")
    differing = 0
    for name, content in _files():
        target = folder / name
        if not os.path.lexists(target):
            with atomic(target) as scratch:
                scratch.write_bytes(content)
            yield f"wrote {name}"
        elif target.is_file() and target.read_bytes() == content:
            yield f"kept  {name}"
        else:
            differing += 1
            yield f"kept  {name} (yours differs)"
    if differing:
        yield "\nFor a fresh copy of a file that differs, rename yours and run this again."
    yield "\nTo open the notebooks:"
    if not find_spec("jupyterlab"):
        yield "  python -m pip install jupyterlab"
    # From there, commands and notebooks share one data folder.
    yield "  cd " + (f'"{folder}"' if os.name == "nt" else shlex.quote(str(folder)))
    yield "  jupyter lab"


def _files() -> Iterator[tuple[Path, bytes]]:
    """Each file's place and content. The copies lie above docs/, not beside it, so links change."""
    for path in sorted(_SOURCE.glob("docs/**/[!.]*.*")):
        if ".ipynb_checkpoints" not in path.parts:
            yield path.relative_to(_SOURCE), path.read_bytes().replace(b"../notebooks/", b"../")
    for path in sorted(_SOURCE.glob("notebooks/[0-9]*.ipynb")):
        yield Path(path.name), path.read_bytes().replace(b"../docs/", b"docs/")

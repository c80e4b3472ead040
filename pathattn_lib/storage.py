"""Where generated files go, and how they are written so that none is ever half there."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pathattn_lib.errors import InputError

_PARTIAL = ".partial-"


def data_folder() -> Path:
    """`PATHATTN_DATA`, or else `data/` in the working folder (beside it, in `notebooks/`)."""
    if chosen := os.environ.get("PATHATTN_DATA"):
        return Path(chosen).expanduser().resolve()
    here = Path.cwd()
    return (here.parent if here.name == "notebooks" else here) / "data"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a new folder, which becomes `path` once it is whole.

    >>> with atomic(folder / "scores.csv") as scratch:
    ...     table.to_csv(scratch)
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    holder = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=path.parent))
    try:
        yield holder / path.name
        (holder / path.name).replace(path)
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def clear_partials(folder: Path) -> None:
    """Remove what killed writers left in `folder`. Hold a lock that keeps live writers out."""
    for holder in folder.glob(f"{_PARTIAL}*"):
        shutil.rmtree(holder, ignore_errors=True)


def fingerprint(*parts: Any) -> str:
    """A short, stable digest of JSON-like values, for naming what was built from them."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def check_version(path: Path, found: object, supported: int) -> None:
    """Refuse a stored file whose format version this release does not know."""
    if found != supported:
        raise InputError(
            f"{path} has format version {found!r}, and this release reads version {supported}. "
            "If a newer pathattn wrote it, upgrade pathattn."
        )

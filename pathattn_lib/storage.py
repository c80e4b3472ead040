"""Where generated files go, and how they are written so that none is ever half there."""

import errno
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

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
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
    with scratch_folder(path.parent) as holder:
        yield holder / path.name
        (holder / path.name).replace(path)


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`, for files that are not whole yet. It is removed after."""
    with full_disk_named(folder):
        folder.mkdir(parents=True, exist_ok=True)
        holder = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=folder))
        try:
            yield holder
        finally:
            shutil.rmtree(holder, ignore_errors=True)


@contextmanager
def full_disk_named(folder: Path) -> Iterator[None]:
    """The system's error for a failed write does not say where."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        advice = f"Make room for {folder}, and try again."
        raise OSError(error.errno, f"{os.strerror(error.errno)}. {advice}") from error


def whole_files(folder: Path, suffix: str) -> list[Path]:
    """The files of one kind at any depth, but none that a writer has not finished, or is hidden."""
    return sorted(
        path
        for path in folder.rglob(f"[!.]*{suffix}")
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )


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

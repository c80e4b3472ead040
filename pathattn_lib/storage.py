"""Where generated files go, and how they are written so that none is ever half there."""

import errno
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from pathattn_lib.errors import InputError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FULL_ON_WINDOWS = "(os error 112)"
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
        # Not mkdtemp: on Windows, files would keep its owner-only permissions when moved out.
        holder = folder / f"{_PARTIAL}{uuid.uuid4().hex[:12]}"
        holder.mkdir(parents=True)
        try:
            yield holder
        finally:
            shutil.rmtree(holder, ignore_errors=True)


@contextmanager
def full_disk_named(folder: Path) -> Iterator[None]:
    """The system's error does not say where, and torch and safetensors wrap it in their own."""
    try:
        yield
    except Exception as error:
        cause = f"{error} {error.__context__}".replace(_FULL_ON_WINDOWS, os.strerror(errno.ENOSPC))
        for code in NO_ROOM:
            if getattr(error, "errno", None) == code or os.strerror(code) in cause:
                advice = f"Make room for {folder}, and try again."
                raise OSError(code, f"{os.strerror(code)}. {advice}") from error
        raise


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


def file_digest(path: Path) -> str:
    """A digest of the whole file, which a process reads again only once it has changed."""
    status = path.stat()
    return _file_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache(2**16)
def _file_digest(path: Path, *stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_version(path: Path, found: object, supported: int) -> None:
    """Refuse a stored file whose format version this release does not know."""
    if found != supported:
        raise InputError(
            f"{path} has format version {found!r}, and this release reads version {supported}. "
            "If a newer pathattn wrote it, upgrade pathattn."
        )

"""Ways for a write to go wrong."""

import shutil
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from itertools import count
from pathlib import Path

import pytest

FROZEN = Path(__file__).with_name("version-1")


@contextmanager
def room_for(size):
    """The system refuses to make any file longer than `size` bytes."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        # pytest captures into a file, and tqdm never frees its lock after a failed write.
        with redirect_stderr(StringIO()), redirect_stdout(StringIO()):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def stopped_at(number, killed):
    """Interrupt the write of the `number`th file, halfway. A killed process tidies nothing up."""
    writes, rename = count(), Path.replace

    def stop(scratch, target):
        if next(writes) < number:
            return rename(scratch, target)
        if scratch.is_file():
            scratch.write_bytes(scratch.read_bytes()[: scratch.stat().st_size // 2])
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", stop)
        if killed:
            patch.setattr(shutil, "rmtree", lambda *_, **__: None)
        yield

"""Encoding a whole cohort, in one process or shared among those of a distributed launch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

from pathattn_lib.cohorts import layout
from pathattn_lib.cohorts.cohort import open_cohort
from pathattn_lib.slides.encoder import load_encoder

RANK, PROCESSES = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def extract_features(folder: str | Path, **changes: Any) -> dict[str, str]:
    """Encode what is missing, and say why each failed slide failed, whichever process had it.

    `changes` to `encoder`, `patch_um` or `out_px` are remembered in cohort.json.
    """
    with _process_group():
        cohort = open_cohort(folder)
        if changes:
            if "encoder" in changes and (local := Path(changes["encoder"]).expanduser()).is_dir():
                changes["encoder"] = local.resolve().as_posix()
            settings = layout.checked_settings(asdict(cohort.settings) | changes, "The options")
            load_encoder(settings.encoder)  # so that a misspelt name is never remembered
            if RANK == 0:
                settings.save(cohort.folder)
            _gather(None)
            cohort = open_cohort(folder)
        shares = _gather(cohort.encode(cohort.cases[RANK::PROCESSES], list_failures=False))
    return dict(sorted(failure for share in shares for failure in share.items()))


@contextmanager
def _process_group() -> Iterator[None]:
    """Our own group, since one share may end hours before another, past the usual timeout."""
    if PROCESSES == 1:
        yield
        return
    import torch.distributed

    torch.distributed.init_process_group("gloo", timeout=timedelta(days=30))
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def _gather(value: Any) -> list[Any]:
    """Wait for every process, and return each one's value."""
    values = [value] * PROCESSES
    if PROCESSES > 1:
        import torch.distributed

        torch.distributed.all_gather_object(values, value)
    return values

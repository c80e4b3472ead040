"""Tells which paths vanish with a practice cohort, so that nothing lasting depends on them."""

from pathlib import Path

from pathattn_lib.cohorts.practice.build import RECIPE
from pathattn_lib.storage import data_folder


def cached_cohort(path: Path) -> Path | None:
    """The practice cohort in the data folder that holds `path`. Users are free to delete those."""
    path, data = path.resolve(), data_folder().resolve()
    inside = (folder for folder in (path, *path.parents) if data in folder.parents)
    return next((folder for folder in inside if (folder / RECIPE).is_file()), None)

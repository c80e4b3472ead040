"""Build the practice cohort once, a case at a time, and reopen it ever after."""

import json
import os
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock
from tqdm.auto import tqdm

from pathattn_lib.cohorts import layout
from pathattn_lib.cohorts.cohort import Cohort, open_cohort
from pathattn_lib.cohorts.create import write_cohort
from pathattn_lib.cohorts.practice.cases import write_case
from pathattn_lib.cohorts.practice.mosaic import TILE_UM, Tiles, find_tiles, share_tiles
from pathattn_lib.cohorts.practice.truth import Draw
from pathattn_lib.errors import InputError
from pathattn_lib.reports.findings import FINDINGS
from pathattn_lib.storage import atomic, data_folder, fingerprint

GENERATOR = 3  # raise it whenever a change alters what is written, so that no cache is stale
RECIPE, PROGRESS, LOCK = "practice.json", ".progress", ".lock"
PATCH_UM = 256
MAX_THREADS = 4
DRAWN_NOTE = "Drawn slides, simulated readers and templated reports."


@dataclass(frozen=True)
class Size:
    counts: tuple[int, ...]  # in the order of layout.SPLITS
    section_um: float
    showcase_um: float
    out_px: int


SIZES = {
    "smoke": Size((6, 6, 4, 4, 2), 2400, 2800, 56),
    "pilot": Size((20, 20, 20, 100, 3), 3500, 10_500, 84),
    "quick": Size((160, 80, 40, 40, 3), 3500, 10_500, 84),
    "paper": Size((600, 200, 100, 200, 3), 3500, 10_500, 112),
}


def practice_cohort(
    tiles: str | Path | None = None,
    *,
    size: str | None = None,
    seed: int = 0,
    folder: str | Path | None = None,
    counts: Mapping[str, int] | None = None,
) -> Cohort:
    """Drawn slides, or mosaics of the real graded `tiles`, with simulated readers and reports.

    `size` is "smoke", "pilot", "quick" or "paper"; the default is `PATHATTN_SIZE`, or else "quick".
    `counts` changes the number of cases in some splits, and leaves every other case as it was.

    >>> cohort = pa.practice_cohort(size="smoke", counts={"train": 12})
    """
    size = size or os.environ.get("PATHATTN_SIZE") or "quick"
    numbers = _numbers(size, seed, counts or {})
    found = None if tiles is None else find_tiles(Path(tiles).expanduser())
    recipe = {"version": 1, "generator": GENERATOR, "size": size, "seed": seed, "counts": numbers}
    if found:
        paths = [path for group in found.values() for path in group]
        stamps = [(path.parts[-2:], path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        recipe["tiles"] = fingerprint(stamps)
    name = f"practice-{'tiles' if found else 'drawn'}-{size}"
    cached = data_folder() / "cohorts" / f"{name}-{fingerprint(recipe)[:8]}"
    home = cached if folder is None else Path(folder).expanduser()
    _refuse_other_contents(home, recipe)
    if not (home / layout.CASES).exists():
        shares = share_tiles(found, seed) if found else None
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / LOCK):
            _refuse_other_contents(home, recipe)
            if not (home / layout.CASES).exists():
                _write_json(home / RECIPE, recipe)
                _build(home, name, SIZES[size], seed, numbers, shares)
    return open_cohort(home)


def _numbers(size: str, seed: int, counts: Mapping[str, int]) -> dict[str, int]:
    if size not in SIZES:
        raise InputError(f"There is no size {size!r}. Use one of {', '.join(SIZES)}.")
    if not isinstance(seed, int) or seed < 0:
        raise InputError(f"seed={seed!r} cannot be used. Give a whole number, 0 or more.")
    numbers = dict(zip(layout.SPLITS, SIZES[size].counts, strict=True)) | dict(counts)
    whole = all(isinstance(number, int) and number >= 0 for number in numbers.values())
    if len(numbers) > len(layout.SPLITS) or not whole or not any(numbers.values()):
        raise InputError(
            f"counts={dict(counts)} cannot be used. Give whole numbers, not all 0, for some of "
            f"{', '.join(layout.SPLITS)}."
        )
    return numbers


def _refuse_other_contents(home: Path, recipe: dict[str, Any]) -> None:
    # Listed first: a build that starts meanwhile writes its recipe before anything else.
    occupied = home.is_file() or any(home.glob("[!.]*"))
    stored = home / RECIPE
    if occupied and not (stored.is_file() and stored.read_bytes() == json.dumps(recipe).encode()):
        raise InputError(
            f"{home} holds something other than this practice cohort, and is never overwritten. "
            "Choose a new or empty folder; pa.open_cohort opens a cohort that is already there."
        )


def _build(
    home: Path,
    name: str,
    size: Size,
    seed: int,
    numbers: dict[str, int],
    shares: dict[str, Tiles] | None,
) -> None:
    def case(draw: Draw) -> dict[str, Any]:
        done = home / PROGRESS / f"{draw.slide_id}.json"
        if not done.exists():
            width_um = size.showcase_um if draw.split == "showcase" else size.section_um
            if shares and draw.split != "showcase":
                width_um *= TILE_UM / PATCH_UM  # as many patches as a drawn section has
            tiles = shares[draw.split] if shares else None
            _write_json(done, write_case(home, draw, width_um, tiles))
        return json.loads(done.read_bytes())

    # The large showcase slides start first, so that no thread is left working alone at the end.
    order = sorted(numbers, key=lambda split: split != "showcase")
    draws = [Draw(seed, split, index) for split in order for index in range(numbers[split])]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        rows = list(tqdm(pool.map(case, draws), "Practice cohort", len(draws), unit="slide"))
    rows.sort(key=lambda row: layout.SPLITS.index(row["case"]["split"]))
    for half_written in (layout.SETTINGS, layout.READINGS):
        (home / half_written).unlink(missing_ok=True)
    write_cohort(
        home,
        pd.DataFrame([row["case"] for row in rows]),
        pd.DataFrame([reading for row in rows for reading in row["readings"]]),
        name=name,
        note=_mosaic_note(rows, numbers) if shares else DRAWN_NOTE,
        patch_um=TILE_UM if shares else PATCH_UM,
        out_px=size.out_px,
        findings=FINDINGS[:1] if shares else FINDINGS,
    )
    for leftover in (home / PROGRESS, *(home / "slides").glob(".partial-*")):
        shutil.rmtree(leftover)


def _mosaic_note(rows: list[dict[str, Any]], numbers: dict[str, int]) -> str:
    used: dict[str, set[str]] = {split: set() for split in numbers if numbers[split]}
    for row in rows:
        used[row["case"]["split"]].update(row["tiles"])
    distinct = ", ".join(f"{len(tiles)} {split}" for split, tiles in used.items())
    return (
        "Mosaics of real graded tiles, with simulated readers and templated reports. "
        f"Distinct tiles, each in one split: {distinct}."
    )


def _write_json(path: Path, value: dict[str, Any]) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(value), encoding="utf-8")

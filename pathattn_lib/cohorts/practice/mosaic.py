"""Sections laid out like the drawn ones, but paved with real graded tiles."""

import hashlib
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from pathattn_lib.cohorts.practice.painting import GLASS_GREY
from pathattn_lib.cohorts.practice.regions import (
    BENIGN,
    GLASS,
    Regions,
    cheapest,
    grade_tumour,
    smooth_noise,
)
from pathattn_lib.cohorts.practice.truth import Draw
from pathattn_lib.errors import InputError

TILE_PX, TILE_MPP = 750, 0.23
TILE_UM = TILE_PX * TILE_MPP
CLASSES = {"benign": BENIGN, "gleason3": 3, "gleason4": 4, "gleason5": 5}
SHARES = {"base": 0.32, "train": 0.28, "val": 0.16, "test": 0.18, "showcase": 0.06}
SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")

Tiles = dict[int, list[Path]]  # by mask code


def find_tiles(folder: Path) -> Tiles:
    """The images in the four class folders, whose names may differ in case and spacing."""
    tiles: Tiles = {code: [] for code in CLASSES.values()}
    for inner in sorted(folder.glob("*")):
        if code := CLASSES.get(re.sub(r"[\s_-]", "", inner.name.lower())):
            images = (path for path in inner.glob("[!.]*") if path.suffix.lower() in SUFFIXES)
            tiles[code] += sorted(images)
    if missing := [name for name, code in CLASSES.items() if not tiles[code]]:
        raise InputError(
            f"{folder} has no images for {', '.join(missing)}. Give a folder that holds the "
            f"folders {', '.join(CLASSES)}, each with JPEG, PNG or TIFF tiles."
        )
    return tiles


def share_tiles(tiles: Tiles, seed: int) -> dict[str, Tiles]:
    """Deal each class's tiles to the splits. Copies of one file count as one tile."""
    shares: dict[str, Tiles] = {split: {} for split in SHARES}
    known: set[bytes] = set()
    for name, code in CLASSES.items():
        by_content = {hashlib.sha256(path.read_bytes()).digest(): path for path in tiles[code]}
        distinct = [by_content[digest] for digest in sorted(by_content.keys() - known)]
        known |= by_content.keys()
        spare = len(distinct) - len(SHARES)
        if spare < 0:
            raise InputError(
                f"{tiles[code][0].parent} has {len(distinct)} distinct {name} tiles, and each of "
                f"the {len(SHARES)} splits needs its own. Add more tiles."
            )
        ends = (np.cumsum(list(SHARES.values())) * spare).round() + np.arange(len(SHARES)) + 1
        order = np.random.default_rng([seed, code]).permutation(len(distinct))
        for split, chosen in zip(SHARES, np.split(order, ends[:-1].astype(int)), strict=True):
            shares[split][code] = [distinct[index] for index in chosen]
    return shares


@dataclass(frozen=True, eq=False)
class Mosaic:
    regions: Regions
    cells: dict[tuple[int, int], tuple[Path, int]]  # (row, column) -> tile, one of 8 poses

    def paint(self, left: int, top: int, width: int, height: int, mpp: float) -> np.ndarray:
        """uint8 [height, width, 3]; `mpp` must make a tile a whole number of pixels."""
        side = round(TILE_UM / mpp)
        image = np.full((height, width, 3), GLASS_GREY, np.uint8)
        for (row, column), (path, pose) in self.cells.items():
            x, y = column * side - left, row * side - top
            if -side < x < width and -side < y < height:
                tile = np.rot90(_read_tile(path, side), pose % 4)[:: 1 if pose < 4 else -1]
                part = tile[max(-y, 0) : height - y, max(-x, 0) : width - x]
                image[max(y, 0) : y + side, max(x, 0) : x + side] = part
        return image


def plan_mosaic(draw: Draw, columns: int, tiles: Tiles) -> Mosaic:
    """A rounded section `columns` tiles wide, with one focus of its case's Gleason score."""
    rng = draw.random("anatomy")
    shape = (round(0.72 * columns) + 2, columns + 2)
    y, x = (np.linspace(-1, 1, side) for side in shape)
    edge = np.hypot(x, y[:, None]) + 0.05 * smooth_noise(shape, columns / 4, draw.random("outline"))
    tissue = cheapest(edge, int(0.82 * (shape[0] - 2) * columns))
    focus = rng.uniform(-0.45, 0.45, 2)
    cost = np.hypot(x - focus[0], y[:, None] - focus[1])
    cost += 0.1 * smooth_noise(shape, columns / 5, rng)
    tumour = cheapest(np.where(tissue, cost, np.inf), int(rng.uniform(0.3, 0.38) * tissue.sum()))
    grades = np.where(tissue, BENIGN, GLASS).astype(np.uint8)
    grade_tumour(grades, tumour, draw.truth().gleason, rng)
    cells = {}
    for row, column in np.argwhere(tissue).tolist():
        choices = tiles[grades[row, column]]
        cells[row, column] = choices[rng.integers(len(choices))], int(rng.integers(8))
    benign = (np.argwhere(grades == BENIGN)[:, ::-1] + 0.5) * TILE_UM
    return Mosaic(Regions(TILE_UM, grades, np.zeros_like(grades), {"benign": benign}), cells)


@lru_cache(maxsize=512)
def _read_tile(path: Path, side: int) -> np.ndarray:
    try:
        with Image.open(path) as image:
            if image.size != (TILE_PX, TILE_PX):
                raise InputError(
                    f"{path} is {image.width} x {image.height} px. Mosaics are made of tiles of "
                    f"{TILE_PX} px at {TILE_MPP} µm/px: cut or resample yours to that."
                )
            return np.asarray(image.convert("RGB").resize((side, side), Image.Resampling.LANCZOS))
    except OSError as error:
        raise InputError(f"{path} is not a readable image ({error}). Remove it.") from error

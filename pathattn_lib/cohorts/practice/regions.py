"""Where the tumour and each finding lie, for drawn sections and tile mosaics alike."""

from dataclasses import dataclass

import cv2
import numpy as np

GLASS, STROMA, BENIGN = 0, 1, 2  # with the patterns 3, 4 and 5, these are PANDA's mask codes
PRIMARY_SHARE = (0.66, 0.74)


@dataclass(frozen=True, eq=False)
class Regions:
    """Label grids over a whole slide, and the places that would draw a reader's eye."""

    cell_um: float
    grades: np.ndarray  # uint8 [rows, cols]
    findings: np.ndarray  # uint8 [rows, cols]: 0, or 1 + the index in OTHER_FINDINGS
    checks: dict[str, np.ndarray]  # finding or "benign" -> [n, 2] µm, where it is NOT present

    def places(self, where: np.ndarray) -> np.ndarray:
        """The centres, as x and y in µm, of the cells where a boolean grid is true."""
        return (np.argwhere(where)[:, ::-1] + 0.5) * self.cell_um

    def score(self) -> tuple[int, int]:
        """The two commonest patterns by area, as a prostatectomy is graded."""
        areas = np.bincount(self.grades.ravel(), minlength=6)[3:]
        first, second = np.argsort(-areas)[:2]
        return int(first) + 3, int(second if areas[second] else first) + 3


def smooth_noise(shape: tuple[int, ...], cells: float, rng: np.random.Generator) -> np.ndarray:
    """A random field of about unit variance whose bumps are `cells` wide."""
    coarse = rng.standard_normal([int(side / cells) + 2 for side in shape], dtype=np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def distance_to(where: np.ndarray) -> np.ndarray:
    """Each cell's distance, in cells, to the nearest true cell."""
    return cv2.distanceTransform((~where).astype(np.uint8), cv2.DIST_L2, 5)


def cheapest(cost: np.ndarray, cells: int) -> np.ndarray:
    """The `cells` cheapest cells of a grid; an infinite cost is never chosen."""
    return (cost <= np.partition(cost.ravel(), cells)[cells]) & np.isfinite(cost)


def grade_tumour(
    grades: np.ndarray, tumour: np.ndarray, gleason: tuple[int, int], rng: np.random.Generator
) -> None:
    """Share the tumour between two patterns along a ragged line, in place."""
    rows, cols = np.nonzero(tumour)
    angle, across = rng.uniform(0, 2 * np.pi), np.sqrt(len(rows))
    side = (cols * np.cos(angle) + rows * np.sin(angle)) / across
    side += 0.13 * smooth_noise(tumour.shape, max(across / 4, 1), rng)[rows, cols]
    grades[rows, cols] = np.where(side <= np.quantile(side, rng.uniform(*PRIMARY_SHARE)), *gleason)

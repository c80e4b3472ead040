"""The plan of a drawn section: outline, capsule, fat, ink, tumour, nerves and ducts, in µm.

Every section has fat, an inked edge and nerves, so that a finding is always a relation between
the tumour and one of them, never the mere presence of the structure.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from pathattn_lib.cohorts.practice.regions import (
    BENIGN,
    STROMA,
    Regions,
    cheapest,
    distance_to,
    grade_tumour,
    smooth_noise,
)
from pathattn_lib.cohorts.practice.truth import OTHER_FINDINGS, Draw

CELL_UM = 8.0
CAPSULE_UM = 70.0
CLEARANCE_UM = 280.0  # between the tumour and ink or fat that it does not reach
NERVE_UM, CUFF_UM, DUCT_UM = 105.0, 60.0, 175.0  # radii, and the tumour around an invaded nerve
PNI, IDC, EPE, MARGIN = OTHER_FINDINGS


@dataclass(frozen=True, eq=False)
class Anatomy:
    regions: Regions
    size_um: tuple[float, float]
    outline: np.ndarray  # [n, 2]
    capsule: np.ndarray  # [n, 2], its outer face
    inked: np.ndarray  # bool [n], along the outline
    fat: np.ndarray  # bool grid
    invaded_nerves: np.ndarray  # [n, 2] centres
    ducts: np.ndarray  # [n, 2] centres of intraductal carcinoma


def plan_section(draw: Draw, width_um: float) -> Anatomy:
    """Lay out a section about `width_um` across that holds exactly the findings of its case."""
    truth, rng = draw.truth(), draw.random("anatomy")
    outline, capsule, inked, fatty = _edges(width_um, draw.random("outline"))
    shape = tuple(np.ceil((outline.max(0) + 160)[::-1] / CELL_UM).astype(int))
    scale = width_um / 3500  # 1 for a training section

    tissue, gland = _fill(shape, outline), _fill(shape, capsule)
    to_glass, to_outside = distance_to(~tissue) * CELL_UM, distance_to(~gland) * CELL_UM
    fat = tissue & ~gland
    to_ink = distance_to(_stroke(shape, outline[inked])) * CELL_UM
    to_fat = distance_to(fat) * CELL_UM
    grades = np.where(to_outside > CAPSULE_UM, BENIGN, tissue * STROMA).astype(np.uint8)

    allowed = grades == BENIGN
    clearance = CLEARANCE_UM * min(scale, 1)
    roomy = allowed & (to_outside > 0.17 * width_um)
    origin = (np.argwhere(roomy)[rng.integers(roomy.sum()), ::-1] + 0.5) * CELL_UM
    spine = _stroke(shape, origin + rng.normal(0, 0.04 * width_um, (3, 2)))
    for finding, edge, zone in (
        (EPE, (0.7 * outline + 0.3 * capsule)[fatty], (to_fat < 150) & (to_glass > 70)),
        (MARGIN, outline[inked], (to_ink < 150) & tissue & ~fat),
    ):
        if finding in truth.present:
            middle, half = int(len(edge) * rng.uniform(0.4, 0.6)), int(13 / np.sqrt(scale))
            front = edge[middle - half : middle + half]
            spine |= _stroke(shape, front) | _stroke(shape, np.array([origin, edge[middle]]))
            allowed |= zone
    if EPE not in truth.present:
        allowed &= to_fat > clearance
    if MARGIN not in truth.present:
        allowed &= to_ink > clearance
    cost = distance_to(spine) * CELL_UM
    cost += 70 * scale * smooth_noise(shape, 60 * scale, rng) + 30 * smooth_noise(shape, 22, rng)
    share = rng.uniform(0.31, 0.38) / max(scale, 1) ** 0.35
    tumour = cheapest(np.where(allowed, cost, np.inf), int(share * tissue.sum()))

    count = round(2 * np.sqrt(scale) - 0.2)
    room = distance_to(~(tumour & gland)) * CELL_UM
    room = np.minimum(room, np.minimum(to_ink, to_fat) - 100)
    invaded = _settle(room, count * (PNI in truth.present), NERVE_UM + CUFF_UM, rng)
    ducts = _settle(room, count * (IDC in truth.present), DUCT_UM, rng)
    findings = np.zeros(shape, np.uint8)
    findings[tumour & fat] = OTHER_FINDINGS.index(EPE) + 1
    findings[tumour & (to_ink < 130)] = OTHER_FINDINGS.index(MARGIN) + 1
    for finding, centres, radius in ((PNI, invaded, NERVE_UM + CUFF_UM), (IDC, ducts, DUCT_UM)):
        for centre in (centres / CELL_UM).astype(int).tolist():
            cv2.circle(
                findings, centre, round(radius / CELL_UM), OTHER_FINDINGS.index(finding) + 1, -1
            )
    tumour |= (findings > 0) & tissue
    grade_tumour(grades, tumour, truth.gleason, rng)

    to_tumour = distance_to(tumour) * CELL_UM
    room = np.minimum(to_tumour - 100, to_glass - 30)
    room[to_outside > 700] -= 1e4  # nerves run near the capsule
    nerves = _settle(room, count + 1 - len(invaded) // 2, NERVE_UM, rng)
    sample = (slice(4, None, 8),) * 2
    checks = {
        name: (np.argwhere(where[sample])[:, ::-1] * 8 + 4.5) * CELL_UM
        for name, where in (
            (EPE, fat & (to_outside == 0) & (to_tumour > 150) & (to_glass > 150)),
            (MARGIN, tissue & (to_ink < 80) & (to_tumour > 150)),
            ("benign", (grades == BENIGN) & (to_tumour > 150)),
        )
    }
    regions = Regions(CELL_UM, grades, findings, {PNI: nerves, **checks})
    size_um = (shape[1] * CELL_UM, shape[0] * CELL_UM)
    return Anatomy(regions, size_um, outline, capsule, inked, fat, invaded, ducts)


def _edges(width_um: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The outline, the capsule, and which of their points are inked and under thick fat."""
    turn = np.linspace(-np.pi, np.pi, 360, endpoint=False)  # 0 is the middle of the fat
    angle = rng.uniform(0, 2 * np.pi) + rng.choice([-1, 1]) * turn

    def ripple(waves: range, size: float) -> np.ndarray:
        each = [rng.normal(0, size / k) * np.cos(k * turn + rng.uniform(0, 7)) for k in waves]
        return np.sum(each, axis=0)

    aspect = rng.uniform(0.68, 0.76) if width_um < 5000 else 0.6
    radius = (abs(np.cos(angle)) ** 2.6 + abs(np.sin(angle) / aspect) ** 2.6) ** (-1 / 2.6)
    radius *= 1 + ripple(range(3, 9), 0.07)
    radius *= width_um / np.ptp(radius * np.cos(angle))
    bump = np.sqrt(np.clip(1 - (turn / 1.05) ** 2, 0, 1))
    depth = bump * 560 * (width_um / 3500) ** 0.6 * (1 + ripple(range(4, 12), 0.25))
    ray = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    outline = ray * (radius + bump * ripple(range(14, 50), 130))[:, None]
    capsule = np.where(bump[:, None] > 0, ray * (radius - depth)[:, None], outline)
    corner = outline.min(0) - 160
    return outline - corner, capsule - corner, (turn > 1.45) & (turn < 3.05), bump > 0.5


def _fill(shape: tuple[int, ...], polygon: np.ndarray) -> np.ndarray:
    return cv2.fillPoly(np.zeros(shape, np.uint8), [(polygon / CELL_UM).astype(np.int32)], 1) > 0


def _stroke(shape: tuple[int, ...], line: np.ndarray) -> np.ndarray:
    cells = [(line / CELL_UM).astype(np.int32)]
    return cv2.polylines(np.zeros(shape, np.uint8), cells, False, 1) > 0


def _settle(room: np.ndarray, count: int, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Centres for discs that fit the room (µm to the nearest obstacle), which they use up."""
    rows, cols = np.ogrid[: room.shape[0], : room.shape[1]]
    centres = []
    for _ in range(count):
        fits = np.argwhere(room >= min(radius, room.max()))
        row, col = fits[rng.integers(len(fits))]
        apart = np.hypot(rows - row, cols - col, dtype=np.float32) * CELL_UM
        np.minimum(room, apart - radius - 25, out=room)
        centres.append((col + 0.5, row + 0.5))
    return np.array(centres).reshape(-1, 2) * CELL_UM

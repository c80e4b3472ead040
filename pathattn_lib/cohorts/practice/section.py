"""Fill a section's plan with glands, nerves, vessels and fat that press against each other."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from pathattn_lib.cohorts.practice import histology
from pathattn_lib.cohorts.practice.anatomy import (
    CAPSULE_UM,
    CELL_UM,
    CUFF_UM,
    DUCT_UM,
    NERVE_UM,
    PNI,
    Anatomy,
)
from pathattn_lib.cohorts.practice.regions import BENIGN, GLASS, distance_to, smooth_noise
from pathattn_lib.cohorts.practice.shapes import Drawing, Rings

INKS = ((44, 38, 52), (40, 66, 66), (42, 50, 96))


@dataclass(frozen=True)
class Kind:
    """A structure: how it is drawn, and how its outline departs from its allotted disc."""

    draw: Callable[[Drawing, Rings], None]
    corners: int
    swell: float = 1.0  # above 1, it grows until its neighbours stop it
    gap_um: float | None = None  # None keeps its shape whatever is near
    oval: float = 0.15
    lobed: float = 0.04
    keep_in: float = 0.5  # how far, in radii, its centre stays inside its zone


FAT = Kind(histology.fat_cells, 20, 1.9, -5)
VESSEL = Kind(histology.vessels, 24, 0.85, 8, 0.3)
LYMPHOID = Kind(histology.lymphocytes, 16, 0.9, 0, 0.3, 0.2)
ATROPHIC = Kind(histology.atrophic_glands, 28, 1.15, 10, 0.4, 0.2)
GLAND = Kind(histology.benign_glands, 160, 1.45, 7, 0.55, 0.16, 1.2)
SEPARATE = Kind(histology.separate_glands, 28, 1.3, 3, 0.35, 0.07)
CRIBRIFORM = Kind(histology.cribriform_nests, 40, 1.45, 5, 0.35, 0.18)
SOLID = Kind(histology.solid_sheets, 28, 1.8, -4, 0.35, 0.25)
NERVE = Kind(histology.nerves, 48, oval=0.2)
INVADED = Kind(histology.invaded_nerves, 64, oval=0.15, lobed=0.04)
DUCT = Kind(histology.intraductal_carcinoma, 64, oval=0.17, lobed=0.08)


class _Packing:
    """Discs dropped at random into the room that is left, largest first."""

    def __init__(self, tissue: np.ndarray, rng: np.random.Generator) -> None:
        self.taken, self.rng = (~tissue).astype(np.uint8), rng
        self.discs: dict[Kind, list[tuple[float, float, float]]] = {}

    def place(self, kind: Kind, x: float, y: float, radius: float) -> None:
        self.discs.setdefault(kind, []).append((x, y, radius))
        cv2.circle(self.taken, (int(x / CELL_UM), int(y / CELL_UM)), int(radius / CELL_UM), 1, -1)

    def scatter(
        self, kind: Kind, where: np.ndarray, radii: tuple[float, ...], effort: float = 6
    ) -> None:
        """`effort` is the number of tries per disc's area: about 6 fills the room."""
        inside = distance_to(~where)
        for radius in radii:
            cells = radius / CELL_UM
            fits = (inside > kind.keep_in * cells) & (distance_to(self.taken > 0) > cells)
            rows, cols = np.nonzero(fits)
            tries = self.rng.poisson(effort * len(rows) / (np.pi * cells**2))
            chosen = self.rng.integers(max(len(rows), 1), size=tries)
            near = np.zeros_like(self.taken)
            for row, col in zip(rows[chosen].tolist(), cols[chosen].tolist(), strict=True):
                if not near[row, col]:
                    cv2.circle(near, (col, row), round(2 * cells), 1, -1)
                    x, y = (self.rng.random(2) + (col, row)) * CELL_UM
                    self.place(kind, x, y, radius)


def draw_section(anatomy: Anatomy, rng: np.random.Generator) -> Drawing:
    """Everything on the section but its plain stroma and its ink."""
    grades, fat = anatomy.regions.grades, anatomy.fat
    packing = _Packing(grades != GLASS, rng)
    for kind, centres, radius in (
        (NERVE, anatomy.regions.checks[PNI], NERVE_UM),
        (INVADED, anatomy.invaded_nerves, NERVE_UM + CUFF_UM),
        (DUCT, anatomy.ducts, DUCT_UM),
    ):
        for x, y in centres:
            packing.place(kind, x, y, radius)
        for centre in (centres / CELL_UM).astype(int).tolist():
            cv2.circle(packing.taken, centre, round(1.13 * radius / CELL_UM), 1, -1)

    tumour = grades > BENIGN
    packing.scatter(FAT, fat & tumour, (36,), 0.55)
    packing.scatter(SOLID, (grades == 5) & ~fat, (75,), 2)
    packing.scatter(CRIBRIFORM, (grades == 4) & ~fat, (105, 72), 1.5)
    packing.scatter(SEPARATE, grades == 3, (46,), 0.5)
    packing.scatter(SOLID, grades == 5, (44, 24, 14))
    packing.scatter(CRIBRIFORM, grades == 4, (50, 32, 19))
    packing.scatter(SEPARATE, grades == 3, (33, 23))

    benign = grades == BENIGN
    lobules = smooth_noise(grades.shape, 70, rng)
    atrophy = benign & (smooth_noise(grades.shape, 60, rng) > 1.55)
    packing.taken[tumour] = 1
    packing.scatter(ATROPHIC, atrophy, (42, 27), 2)
    packing.scatter(LYMPHOID, benign, (75,), 0.008)
    glandular = (benign | tumour) & ~fat & (lobules > -1.25)
    packing.scatter(GLAND, glandular & (lobules > -0.2), (220,), 0.35)
    packing.scatter(GLAND, glandular, (155, 110), 2.5)
    packing.scatter(GLAND, glandular, (76,), 3)
    packing.scatter(VESSEL, fat & ~tumour, (62,), 0.03)
    packing.scatter(VESSEL, ~tumour, (24,), 0.014)
    packing.scatter(FAT, fat & ~tumour, (36, 26, 18))

    drawing = Drawing(rng)
    _capsule(drawing, anatomy)
    everything = np.concatenate(list(packing.discs.values()))
    for kind in sorted(packing.discs, key=lambda kind: kind.gap_um is None):
        discs = np.array(packing.discs[kind])
        rings = Rings.around(
            discs[:, :2],
            discs[:, 2] * kind.swell,
            rng,
            corners=kind.corners,
            oval=kind.oval,
            lobed=kind.lobed,
        )
        if kind.gap_um is not None:
            rings = rings.pressed(discs[:, 2], everything, kind.gap_um)
        kind.draw(drawing, rings)
    return drawing


def draw_ink(anatomy: Anatomy, rng: np.random.Generator) -> Drawing:
    """Blots along the surgical margin."""
    edge = anatomy.outline[anatomy.inked]
    length = np.hypot(*np.diff(edge, axis=0).T).sum()
    at = np.linspace(0, len(edge) - 1, int(length / 5))
    places = np.column_stack([np.interp(at, np.arange(len(edge)), side) for side in edge.T])
    drawing, colour = Drawing(rng), INKS[rng.integers(len(INKS))]
    for spread, radius in ((5, 13), (12, 2.5)):
        blots = places + rng.normal(0, spread, places.shape)
        sizes = radius * rng.uniform(0.4, 1.3, len(blots))
        drawing.fill(Rings.around(blots, sizes, rng, lobed=0.25), colour, 0.03)
    return drawing


def _capsule(drawing: Drawing, anatomy: Anatomy) -> None:
    """Long fibres that run along the edge of the prostate."""
    rng, edge = drawing.rng, anatomy.capsule
    inward = edge.mean(0) - edge
    inward /= np.hypot(*inward.T)[:, None]
    for colour, width in (((230, 142, 192), 6), ((246, 214, 232), 2), ((218, 112, 174), 2)):
        run = (rng.integers(len(edge), size=(700, 1)) + np.arange(6)) % len(edge)
        depth = rng.uniform(0, CAPSULE_UM, (700, 1)) + rng.normal(0, 1.6, (700, 6)).cumsum(1)
        drawing.lines(edge[run] + inward[run] * depth[..., None], colour, width, 0.1)
    at = rng.uniform(0, len(edge) - 1, 700)
    before, ahead = at.astype(int), np.diff(edge, axis=0)[at.astype(int)]
    places = edge[before] + ahead * (at % 1)[:, None]
    places += inward[before] * rng.uniform(5, CAPSULE_UM, (700, 1))
    drawing.cells(places, np.arctan2(*ahead.T[::-1]), radii=(5.6, 1.3), dark=0.75)

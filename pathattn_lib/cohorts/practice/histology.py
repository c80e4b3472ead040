"""How each structure of the prostate is drawn, given the outlines that it has been allotted."""

import numpy as np
from scipy.spatial import cKDTree

from pathattn_lib.cohorts.practice.anatomy import CUFF_UM
from pathattn_lib.cohorts.practice.shapes import Colour, Drawing, Rings, unit

LUMEN = (251, 248, 252)
COLLAGEN = (226, 126, 184)
SECRETION = (236, 168, 208)
BENIGN_CYTOPLASM = (229, 196, 230)
TUMOUR_CYTOPLASM = (206, 160, 210)


def benign_glands(drawing: Drawing, glands: Rings) -> None:
    """Large and infolded, with pale tall cells, a basal layer and some corpora amylacea."""
    rng = drawing.rng
    folds = np.tanh(1.9 * glands.waves((4, 5, 7, 9, 12, 15), rng) - 1) / 2 + 0.5
    folds *= rng.uniform(0.18, 0.5, (len(glands), 1)) * glands.radii
    folds *= 1 + 0.5 * glands.waves((1, 2, 3), rng)
    glands = glands.inset(np.minimum(folds, 0.55 * glands.radii))
    _sheath(drawing, glands, 13)
    drawing.fill(glands, (208, 166, 214))
    drawing.fill(glands.offset(9), BENIGN_CYTOPLASM, 0.1)
    _cell_walls(drawing, glands.offset(15), 7, 22, (210, 166, 214))
    drawing.fill(glands.offset(24).inset(rng.normal(0, 0.8, folds.shape)), LUMEN)
    places, angle = glands.offset(7.5).along(5.6, rng)
    drawing.cells(places, angle + np.pi / 2, radii=(3.3, 2.4), dark=0.78)
    drawing.cells(*glands.inset(1.5).along(12, rng), radii=(3.6, 1.5), dark=0.9)
    stony = glands.take((rng.random(len(glands)) < 0.16) & (glands.radii.min(1) > 55))
    stones = Rings.around(
        stony.centres, 0.7 * (stony.radii.min(1) - 26), rng, corners=32, lobed=0.03
    )
    for layer, size in enumerate((1, 0.86, 0.7, 0.55, 0.36, 0.2)):
        drawing.fill(stones.scaled(size), SECRETION if layer % 2 else (226, 142, 196))


def atrophic_glands(drawing: Drawing, glands: Rings) -> None:
    """A benign mimic of pattern 3: small and crowded, but thin-walled, angular and dark."""
    _sheath(drawing, glands, 9)
    drawing.fill(glands, (196, 146, 204))
    drawing.fill(glands.inset(8), LUMEN)
    drawing.cells(*glands.inset(3.5).along(5.5, drawing.rng), radii=(2.9, 2.2), dark=0.92)


def lymphocytes(drawing: Drawing, clusters: Rings) -> None:
    """A benign mimic of pattern 5: a cloud of small, round, very dark nuclei."""
    for size, spacing in ((0.6, 8), (1, 12), (1.5, 24)):
        places = clusters.scaled(size).within(spacing, drawing.rng)
        places += drawing.rng.normal(0, 2.5, places.shape)
        drawing.cells(places, radii=(2.5, 2.3), dark=1, vary=0.06)


def separate_glands(drawing: Drawing, glands: Rings) -> None:
    """Pattern 3: small separate glands of one cell layer, each with an open lumen."""
    rng = drawing.rng
    drawing.fill(glands.inset(-2.5), COLLAGEN, 0.12)
    drawing.fill(glands, (208, 162, 214), 0.1)
    _cell_walls(drawing, glands.inset(9), 8, 15, (222, 186, 226))
    lumens = glands.inset(rng.uniform(14, 19, (len(glands), 1)) + glands.waves((5, 7), rng))
    drawing.fill(lumens, LUMEN)
    wet = lumens.take(rng.random(len(glands)) < 0.25)
    drawing.fill(wet.scaled(0.62 + 0.12 * wet.waves((2, 3), rng)), SECRETION, 0.15)
    places, angle = glands.inset(5.5).along(7.6, rng)
    drawing.cells(places, angle + np.pi / 2, radii=(3.9, 3.2), dark=0.6)


def cribriform_nests(drawing: Drawing, nests: Rings) -> None:
    """Pattern 4: fused glands, a sheet of cells with many punched-out lumens."""
    drawing.fill(nests.inset(-3), COLLAGEN, 0.12)
    drawing.fill(nests, TUMOUR_CYTOPLASM, 0.08)
    _sieve(drawing, nests, nests.inset(17).within(31, drawing.rng), 9.0, 0.62)


def solid_sheets(drawing: Drawing, nests: Rings) -> None:
    """Pattern 5: no glands at all, and large nuclei of uneven size."""
    drawing.fill(nests, (198, 152, 206), 0.06)
    places = nests.inset(2).within(10.5, drawing.rng)
    halos = places[drawing.rng.random(len(places)) < 0.08]
    drawing.fill(Rings.around(halos, 6.5, drawing.rng, corners=8), (220, 186, 226), 0.15)
    drawing.cells(places, radii=(4.5, 3.5), dark=0.68, vary=0.2)


def intraductal_carcinoma(drawing: Drawing, ducts: Rings) -> None:
    """A distended duct that keeps its basal cells, full of tumour with a necrotic centre."""
    rng = drawing.rng
    _sheath(drawing, ducts, 22)
    drawing.fill(ducts, (170, 118, 188))
    drawing.fill(ducts.inset(8), (192, 146, 204))
    core = ducts.scaled(0.5 + 0.04 * ducts.waves((3, 5, 8), rng))
    _sieve(drawing, ducts, ducts.scaled(0.77).along(52, rng)[0], 10.0, 0.8, hollow=core)
    drawing.fill(core, LUMEN)
    debris = core.scaled(0.86 + 0.05 * core.waves((4, 9, 13), rng))
    drawing.fill(debris, (228, 118, 172))
    ghosts = Rings.around(debris.inset(2).within(7, rng), 3.5, rng, oval=0.5, lobed=0.3)
    drawing.fill(ghosts, (230, 132, 182), 0.16)
    dust = debris.within(6, rng)
    drawing.cells(dust[rng.random(len(dust)) < 0.2], radii=(1.5, 1.2), dark=1, vary=0.3)
    drawing.cells(*ducts.inset(1).along(6, rng), radii=(4, 1.8), dark=1)


def nerves(drawing: Drawing, bundles: Rings) -> None:
    """Pale wavy fibres with slender nuclei, inside a thin perineurium."""
    rng = drawing.rng
    drawing.fill(bundles, (218, 128, 182))
    drawing.fill(bundles.inset(5), (250, 238, 246))
    drawing.fill(bundles.inset(9), (240, 196, 222))
    drawing.cells(*bundles.inset(2).along(22, rng), radii=(5, 1.2), dark=0.85)
    for index in range(len(bundles)):
        bundle = bundles.take(np.array([index]))
        heading = bundle.angles[bundle.radii[0].argmax()]
        ahead, aside = unit(np.array([heading, heading + np.pi / 2]))
        for colour, width in (((252, 238, 246), 2.0), ((228, 156, 196), 1.5)):
            starts = bundle.inset(19).within(7.5, rng)
            fibres = starts[:, None] + np.linspace(-11, 11, 8)[:, None] * ahead
            phase = fibres @ ahead / 6 + np.sin(fibres @ aside / 17) + rng.random((len(starts), 1))
            fibres += 2.4 * np.sin(phase)[..., None] * aside
            drawing.lines(fibres, colour, width, 0.1)
        places = bundle.inset(16).within(21, rng)
        drawing.cells(places, np.full(len(places), heading), radii=(5.5, 1.4), dark=0.8)


def invaded_nerves(drawing: Drawing, cuffs: Rings) -> None:
    """Perineural invasion: a malignant gland wrapped all the way round a nerve."""
    rng = drawing.rng
    _sheath(drawing, cuffs, 10)
    slit = 6 + 7 * cuffs.waves((2, 3, 5, 8, 11), rng).clip(-1, 1)
    drawing.fill(cuffs, (194, 146, 204))
    drawing.fill(cuffs.inset(CUFF_UM / 2 - slit), LUMEN)
    drawing.fill(cuffs.inset(CUFF_UM / 2 + slit), (194, 146, 204))
    for depth in (5, 13, CUFF_UM - 13, CUFF_UM - 5):
        drawing.cells(cuffs.inset(depth).along(7.5, rng)[0], radii=(3.9, 3.2), dark=0.75)
    nerves(drawing, cuffs.inset(CUFF_UM))


def vessels(drawing: Drawing, walls: Rings) -> None:
    rng = drawing.rng
    drawing.fill(walls, (224, 128, 182))
    lumens = walls.scaled(0.58)
    drawing.fill(lumens, LUMEN)
    blood = lumens.scaled(0.8).within(6.5, rng)
    drawing.fill(Rings.around(blood, 2.8, rng, corners=8), (226, 72, 118), 0.1)
    for size in (0.62, 0.85):
        drawing.cells(*walls.scaled(size).along(19, rng), radii=(4.6, 1.4), dark=0.85)


def fat_cells(drawing: Drawing, cells: Rings) -> None:
    drawing.fill(cells, (250, 240, 248), 0.15)
    drawing.lines(
        np.concatenate([cells.points, cells.points[:, :1]], 1), (228, 156, 200), 1.6, 0.15
    )
    drawing.cells(*cells.inset(-1).along(330, drawing.rng), radii=(4, 1.4), dark=0.9)


def _sheath(drawing: Drawing, glands: Rings, thickness: float) -> None:
    """Stroma that follows the outline of a gland, as broken concentric fibres."""
    rng, corners = drawing.rng, glands.radii.shape[1]
    drawing.fill(glands.inset(-0.35 * thickness), (232, 152, 198))
    for colour, width in ((COLLAGEN, 2.5), ((246, 216, 234), 1.5), ((220, 116, 178), 1.5)):
        depth = thickness * (0.6 + 0.4 * glands.waves((2, 3, 6), rng))
        arcs = glands.inset(-depth).points.reshape(-1, corners // 4, 2)
        drawing.lines(arcs[rng.random(len(arcs)) < 0.7], colour, width)
    drawing.cells(*glands.inset(-0.6 * thickness).along(48, rng), radii=(5, 1.3), dark=0.8)


def _cell_walls(
    drawing: Drawing, middle: Rings, spacing: float, height: float, colour: Colour
) -> None:
    places, angle = middle.along(spacing, drawing.rng)
    upright = unit(angle + drawing.rng.normal(np.pi / 2, 0.12, len(angle))) * height / 2
    drawing.lines(np.stack([places - upright, places + upright], axis=1), colour, 0.6)


def _sieve(
    drawing: Drawing,
    nests: Rings,
    holes: np.ndarray,
    radius: float,
    dark: float,
    hollow: Rings | None = None,
) -> None:
    """Punch lumens into nests, and fill what is left, outside any hollow, with nuclei."""
    rng = drawing.rng
    sizes = radius * rng.uniform(0.6, 1.3, len(holes))
    places = nests.inset(4).within(9.2, rng)
    pale = nests.inset(6).within(19, rng)
    drawing.fill(Rings.around(pale, 5, rng, corners=7, oval=0.3), (212, 172, 216), 0.12)
    lumens = Rings.around(holes, sizes, rng, corners=16, oval=0.25, lobed=0.12)
    drawing.fill(lumens.inset(-3), (214, 170, 216))
    drawing.fill(lumens, LUMEN)
    if len(holes):
        apart, nearest = cKDTree(holes).query(places)
        places = places[apart > sizes[nearest] + 4]
    if hollow is not None:
        places = places[cKDTree(hollow.within(4, rng)).query(places)[0] > 5]
    drawing.cells(places, radii=(3.8, 3.1), dark=dark)

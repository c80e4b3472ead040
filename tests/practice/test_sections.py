"""A drawn section holds what its labels say, and nothing else gives the labels away."""

from collections import Counter

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from pathattn_lib.cohorts.practice.anatomy import CELL_UM, plan_section
from pathattn_lib.cohorts.practice.painting import Painter
from pathattn_lib.cohorts.practice.truth import OTHER_FINDINGS, Draw, Truth


@pytest.mark.parametrize("width_um", [2400, 3500])
def test_masks_hold_exactly_the_stated_findings(width_um):
    for index in range(20):
        draw = Draw(3, "train", index)
        truth, anatomy = draw.truth(), plan_section(draw, width_um)
        grades, findings = anatomy.regions.grades, anatomy.regions.findings
        tumour = grades >= 3

        shares = np.bincount(grades[tumour], minlength=6) / tumour.sum()
        assert set(np.flatnonzero(shares)) == set(truth.gleason)
        assert 0.65 < shares[truth.gleason[0]] < 0.75 or truth.gleason[0] == truth.gleason[1]

        marked = {OTHER_FINDINGS[label - 1] for label in np.unique(findings[findings > 0])}
        assert marked == set(truth.present)
        assert (tumour & anatomy.fat).any() == ("extraprostatic_extension" in truth.present)
        columns, rows = (anatomy.outline[anatomy.inked] / CELL_UM).astype(int).T
        gap_um = distance_transform_edt(~tumour)[rows, columns].min() * CELL_UM
        assert gap_um < 15 if "positive_margin" in truth.present else gap_um > 80
        assert len(anatomy.regions.checks["perineural_invasion"]) > 0


def test_scores_are_spread_and_findings_are_independent_of_them():
    truths = [Draw(0, "base", index).truth() for index in range(2000)]
    assert max(Counter(truth.gleason for truth in truths[:40]).values()) <= 0.3 * 40
    table = np.array(
        [
            [index, sum(truth.gleason), *(name in truth.present for name in OTHER_FINDINGS)]
            for index, truth in enumerate(truths)
        ]
    )
    assert table[:, 2:].mean(0) == pytest.approx(0.35)
    assert np.abs(np.corrcoef(table.T) - np.eye(6)).max() < 0.08


def test_outline_and_stain_stay_the_same_when_the_labels_change():
    class Relabelled(Draw):
        def truth(self):
            return Truth((5, 4), OTHER_FINDINGS)

    one, other = (
        Painter(plan_section(draw, 2400), draw)
        for draw in (Draw(0, "val", 1), Relabelled(0, "val", 1))
    )
    assert (one.anatomy.regions.grades != other.anatomy.regions.grades).any()
    assert np.array_equal(one.anatomy.outline, other.anatomy.outline)
    assert np.array_equal(one.stain, other.stain)
    assert np.array_equal(one.ink[0].colours, other.ink[0].colours)


@pytest.fixture(scope="module")
def painter():
    draw = Draw(0, "showcase", 0)
    return Painter(plan_section(draw, 2400), draw)


def test_pieces_join_without_a_seam(painter):
    whole = painter.paint(2000, 1500, 600, 400, 0.5).astype(int)
    pieces = np.vstack([painter.paint(2000, top, 600, 200, 0.5) for top in (1500, 1700)])
    assert np.abs(whole - pieces).mean() < 0.5
    assert np.abs(whole - pieces)[198:202].mean() < 0.5


def test_every_resolution_shows_the_same_tissue(painter):
    fine = painter.paint(1600, 1200, 1024, 1024, 0.5).reshape(64, 16, 64, 16, 3).mean((1, 3))
    coarse = painter.paint(400, 300, 256, 256, 2.0).reshape(64, 4, 64, 4, 3).mean((1, 3))
    assert np.corrcoef(fine[..., 1].ravel(), coarse[..., 1].ravel())[0, 1] > 0.9


def test_the_mask_lies_on_the_pixels_that_it_describes(painter):
    grades = painter.anatomy.regions.grades
    rows, columns = grades.shape
    image = painter.paint(0, 0, 4 * columns, 4 * rows, 2.0)
    red, green, _ = np.moveaxis(image.reshape(rows, 4, columns, 4, 3).mean((1, 3)), 2, 0)
    assert np.median(green[grades == 0]) == 245
    assert (green[grades > 0] < 243).mean() > 0.97
    assert red[grades == 4].mean() < red[grades == 2].mean() - 15  # haematoxylin takes out red

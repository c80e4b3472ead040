import numpy as np

import pathattn_lib as pa


def test_a_very_fine_tissue_grid_gives_the_scores_of_a_coarse_one(practice):
    case = practice.showcase()[0]
    slide, tissue = case.slide(), pa.find_tissue(case.slide())
    fine = pa.Heatmap(np.kron(tissue.values, np.ones((6, 6), np.float32)), tissue.rect)
    assert fine.values.size > 2_000_000
    expected = pa.reader_agreement(case.scanpaths(), slide, tissue)
    np.testing.assert_allclose(
        pa.reader_agreement(case.scanpaths(), slide, fine), expected, rtol=0.03
    )

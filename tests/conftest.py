import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def real_data():
    """The folder of real slides, tiles and reports, which is not part of the project."""
    folder = Path(os.environ.get("PATHATTN_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real test data: set PATHATTN_TEST_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def practice():
    """The drawn practice cohort at smoke size. It is shared, so copy it before changing it."""
    import pathattn_lib as pa

    return pa.practice_cohort(size="smoke")

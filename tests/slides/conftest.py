from itertools import count
from pathlib import Path

import cv2
import numpy as np
import pytest

from pathattn_lib.slides.pyramid import write_pyramid
from pathattn_lib.slides.slide import Slide, open_slide


@pytest.fixture
def make_slide(tmp_path):
    numbers = count()

    def make(image, mpp=0.5, name=None):
        path = tmp_path / (name or f"lame é {next(numbers)}.tiff")
        write_pyramid(path, image, mpp)
        return open_slide(path)

    return make


@pytest.fixture(scope="session")
def texture():
    """Smooth pink blotches, which differ everywhere and which JPEG keeps well."""

    def draw(width, height, seed=0):
        low, high = (190, 90, 170), (240, 160, 220)
        coarse = np.random.default_rng(seed).integers(low, high, (40, 40, 3), np.uint8)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    return draw


@pytest.fixture(scope="session")
def blank_slide():
    """A slide that has a size and no pixels, which is all that a mask needs."""

    def make(width, height, bounds=None):
        return Slide(Path("blank.svs"), (width, height), 0.5, bounds or (0, 0, width, height), None)

    return make

"""An 8 x 4 mm slide of even tissue, and readers whose every pause is known."""

import numpy as np
import pandas as pd
import pytest

import pathattn_lib as pa
from pathattn_lib.slides.pyramid import write_pyramid

MPP = 8.0


@pytest.fixture(scope="package")
def slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("slides") / "TCGA-AB-1234-01Z-00-DX1.tiff"
    write_pyramid(path, np.full((500, 1000, 3), (225, 150, 200), np.uint8), MPP)
    return pa.open_slide(path)


@pytest.fixture(scope="package")
def reading(slide):
    def make(reader, *pauses, **fields):
        """Each pause is (x, y, magnification, seconds), in a window of 1000 x 500."""
        rows = [
            (x, y, 1e4 / zoom / MPP, 5e3 / zoom / MPP, zoom)
            for x, y, zoom, seconds in pauses
            for _ in range(round(seconds * 10))
        ]
        views = pd.DataFrame(rows, columns=["x", "y", "width", "height", "magnification"])
        views["time_s"] = np.arange(len(views)) / 10
        return pa.Reading(views, slide=slide.name, reader=reader, **fields)

    return make


@pytest.fixture(scope="package")
def experts(reading):
    """Both look closely at (200, 100) and (800, 400); only the first speaks, at the second."""
    said = [pa.Utterance(6, 9, "Perineural invasion <b>here</b>.")]
    return [
        reading("first", (500, 250, 2, 2), (200, 100, 10, 2), (800, 400, 20, 6), utterances=said),
        reading("second", (500, 250, 2, 2), (205, 100, 10, 4), (805, 400, 20, 4)),
    ]


@pytest.fixture
def lesson(tmp_path, slide, experts):
    key = {"gleason": "3+4", "perineural_invasion": True}
    return pa.make_lesson(tmp_path / "leçon 1", slide, experts, key=key, explanation="A secret")

"""A slide whose pixels say where they are, and ways to find them in a screenshot."""

import numpy as np
from scipy import ndimage

from pathattn_lib.slides.pyramid import write_pyramid

SIZE, MPP = (5000, 3500), 0.5
MARKER = (4608, 3072, 256, 256)  # the last full cell of a 256 px grid
MARKER_CENTRE = (4736, 3200)


def write_marked_slide(path):
    """Pink, with fine stripes that no thumbnail can show, and a black square at `MARKER`."""
    image = np.empty((SIZE[1], SIZE[0], 3), np.uint8)
    image[:] = (235, 160, 200)
    image[:, np.arange(SIZE[0]) % 4 < 2] = (195, 120, 160)
    x, y, width, height = MARKER
    image[y : y + height, x : x + width] = 0
    write_pyramid(path, image, MPP)
    return path


def is_pink(screen):
    red, green, blue = np.moveaxis(screen, -1, 0)
    return (red > 170) & (red - green > 50) & (blue - green > 20)


def is_black(screen):
    return screen.max(axis=-1) < 100


def is_yellow(screen):
    return (screen[..., 0] > 200) & (screen[..., 1] > 190) & (screen[..., 2] < 110)


def box_of(found):
    """Left, top, right and bottom of the largest solid block of true pixels."""
    labels, count = ndimage.label(ndimage.binary_opening(found, np.ones((5, 5))))
    assert count, "nothing of that colour is on screen"
    rows, columns = np.nonzero(labels == np.bincount(labels[labels > 0]).argmax())
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def stripe_contrast(screen):
    """Near 40 where level 0 is shown pixel for pixel, and near 0 on the thumbnail."""
    middle = screen[screen.shape[0] // 2, 200:400, 1]
    return np.percentile(middle, 85) - np.percentile(middle, 15)

"""Turn geometry in micrometres into pixels, for any part of a section at any resolution."""

from functools import cache

import cv2
import numpy as np

from pathattn_lib.cohorts.practice.anatomy import CELL_UM, Anatomy
from pathattn_lib.cohorts.practice.regions import GLASS, smooth_noise
from pathattn_lib.cohorts.practice.section import draw_ink, draw_section
from pathattn_lib.cohorts.practice.shapes import Drawing, Layer, unit
from pathattn_lib.cohorts.practice.truth import Draw

PERIOD_UM, FINEST_MPP = 1024, 0.5  # the stroma is one seamless texture
GLASS_GREY = 245
HAEMATOXYLIN = (72, 40, 126)
SUBPIXEL_BITS = 4


class Painter:
    """One drawn section, ready to be painted piece by piece."""

    def __init__(self, anatomy: Anatomy, draw: Draw) -> None:
        self.anatomy = anatomy
        drawing = draw_section(anatomy, draw.random("histology"))
        self.layers, self.nuclei = drawing.layers, np.concatenate(drawing.nuclei)
        self.ink = draw_ink(anatomy, draw.random("ink")).layers
        rng = draw.random("stain")
        self.shift_um = rng.integers(PERIOD_UM // 16, size=2) * 16
        # Stain strength is a power of the light let through; hue is its spread over channels.
        power = rng.uniform(0.8, 1.12) * np.exp(rng.normal(0, (0.08, 0.03, 0.06)))
        light = np.linspace(1, 0, 256)[:, None, None]
        self.stain = (GLASS_GREY * light**power).round().astype(np.uint8)
        unevenness = smooth_noise(anatomy.regions.grades.shape, 45, rng)
        self.thickness = (128 + 7 * unevenness).astype(np.uint8)

    def paint(self, left: int, top: int, width: int, height: int, mpp: float) -> np.ndarray:
        """uint8 [height, width, 3], for a rectangle in pixels of `mpp` µm."""
        rim = 8 if mpp < 1 else 0  # close up, lines clipped at the edge would show as a seam
        image = self._paint(left - rim, top - rim, width + 2 * rim, height + 2 * rim, mpp)
        return image[rim : rim + height, rim : rim + width]

    def _paint(self, left: int, top: int, width: int, height: int, mpp: float) -> np.ndarray:
        corner = np.array([left, top]) * mpp
        low, high = (corner // CELL_UM).astype(int), np.array([left + width, top + height]) * mpp
        cols, rows = (high // CELL_UM).astype(int) + 8
        near = self.anatomy.regions.grades[max(low[1] - 8, 0) : rows, max(low[0] - 8, 0) : cols]
        if (near == GLASS).all():
            return np.full((height, width, 3), GLASS_GREY, np.uint8)

        x, y = ((corner + self.shift_um) / mpp).round().astype(int)
        image, grain = (_repeat(texture, x, y, width, height) for texture in _textures(mpp))
        _paint_layers(image, self.layers, corner, mpp)
        _paint_nuclei(image, self.nuclei, corner, mpp)
        frame = np.array([[-9, -9], [width + 9, -9], [width + 9, height + 9], [-9, height + 9]])
        outside = [_fixed(frame), _fixed((self.anatomy.outline - corner) / mpp)]
        cv2.fillPoly(image, outside, (255, 255, 255), cv2.LINE_AA, SUBPIXEL_BITS)
        _paint_layers(image, self.ink, corner, mpp)

        if mpp < 1:
            image = cv2.GaussianBlur(image, (3, 3), 0.55)  # the softness of a lens

        to_cells = np.array([[mpp, 0, corner[0]], [0, mpp, corner[1]]]) / CELL_UM
        thickness = cv2.warpAffine(
            self.thickness,
            to_cells,
            (width, height),
            flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        grain = cv2.cvtColor(cv2.multiply(grain, thickness, scale=1 / 128), cv2.COLOR_GRAY2RGB)
        return cv2.LUT(cv2.multiply(cv2.bitwise_not(image), grain, scale=1 / 128), self.stain)


def _fixed(pixels: np.ndarray) -> np.ndarray:
    """OpenCV's fixed-point coordinates, in which a whole number is the centre of a pixel."""
    return ((pixels - 0.5) * 2**SUBPIXEL_BITS).round().astype(np.int32)


def _paint_layers(image: np.ndarray, layers: list[Layer], corner: np.ndarray, mpp: float) -> None:
    far = corner + np.array(image.shape[1::-1]) * mpp
    for layer in layers:
        if 0 < layer.width_um < 0.7 * mpp:
            continue
        low, high = layer.bounds
        seen = ((high > corner) & (low < far)).all(1)
        shapes = _fixed((layer.points[seen] - corner) / mpp)
        # Smoothed edges add about a pixel to a line's width.
        width_px = max(round(layer.width_um / mpp) - 1, 1)
        for shape, colour in zip(shapes, layer.colours[seen].tolist(), strict=True):
            if layer.width_um:
                cv2.polylines(image, [shape], False, colour, width_px, cv2.LINE_AA, SUBPIXEL_BITS)
            else:
                cv2.fillPoly(image, [shape], colour, cv2.LINE_AA, SUBPIXEL_BITS)


def _paint_nuclei(image: np.ndarray, nuclei: np.ndarray, corner: np.ndarray, mpp: float) -> None:
    """Soft ellipses, thousands at a time. Pale nuclei get a dark rim and a nucleolus."""
    height, width = image.shape[:2]
    x, y = ((nuclei[:, :2] - corner) / mpp).astype(np.float32).T
    reaches = np.ceil(nuclei[:, 2:4].max(1) / mpp).astype(int)
    seen = (x > -reaches) & (x < width + reaches) & (y > -reaches) & (y < height + reaches)
    pad = 2 * int(reaches.max()) + 1
    cover = np.zeros((height + 2 * pad, width + 2 * pad), np.uint8)
    for reach in np.unique(reaches[seen]):
        down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
        alike = np.flatnonzero(seen & (reaches == reach))
        for batch in np.array_split(alike, len(alike) * len(down) // 100_000 + 1):
            long, short, angle, dark = nuclei[batch, 2:].T[..., None]
            col, row = np.floor(x[batch, None]), np.floor(y[batch, None])
            dx = across.astype(np.float32) + (col + 0.5 - x[batch, None])
            dy = down.astype(np.float32) + (row + 0.5 - y[batch, None])
            cos, sin = np.cos(angle) * mpp, np.sin(angle) * mpp
            u, v = dx * (cos / long) + dy * (sin / long), dy * (cos / short) - dx * (sin / short)
            out = np.sqrt(u * u + v * v)  # 1 on the nuclear membrane
            alpha = ((1 - out) * (short / mpp) + 0.5).clip(0, 1)
            if mpp < 1:
                nucleolus = (2.2 - np.hypot(u - 0.2, v) * 8).clip(0, 1)
                dark = dark + (1 - dark) * (np.maximum(out**4, nucleolus).clip(0, 1) * 1.1 - 0.35)
            at = (row.astype(int) + pad) * cover.shape[1] + col.astype(int) + pad
            at = at + (down * cover.shape[1] + across)
            values = (alpha * dark.clip(0, 1) * 240).astype(np.uint8)
            np.maximum.at(cover.reshape(-1), at.ravel(), values.ravel())
    alpha = cv2.cvtColor(cover[pad:-pad, pad:-pad], cv2.COLOR_GRAY2RGB)
    excess = cv2.subtract(image, (*HAEMATOXYLIN, 0))
    cv2.subtract(image, cv2.multiply(excess, alpha, scale=1 / 255), dst=image)


def _repeat(texture: np.ndarray, left: int, top: int, width: int, height: int) -> np.ndarray:
    side = len(texture)
    rows = texture.take(np.arange(top, top + height) % side, axis=0)
    left %= side
    pieces = [rows[:, max(left - at, 0) : left + width - at] for at in range(0, left + width, side)]
    return np.concatenate(pieces, axis=1)


@cache
def _textures(mpp: float) -> tuple[np.ndarray, ...]:
    """Repeating squares of fibromuscular stroma (RGB) and of grain (grey, 128 changes nothing)."""
    side = round(PERIOD_UM / mpp)
    if mpp != FINEST_MPP:
        return tuple(
            cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA)
            for fine in _textures(FINEST_MPP)
        )
    rng = np.random.default_rng(0)
    waves = rng.integers(-2, 3, (2, 9)) * 2 * np.pi / PERIOD_UM
    phases = rng.uniform(0, 7, 9)

    def heading(places: np.ndarray) -> np.ndarray:
        return 0.42 * np.sin(places @ waves + phases).sum(-1)

    drawing = Drawing(rng)
    for count, step, colour, width in (
        (500, 14, (228, 142, 192), 13),  # bundles of smooth muscle
        (500, 12, (241, 192, 220), 9),
        (2600, 7, (229, 146, 196), 3.5),
        (2200, 5, (247, 218, 236), 1.6),  # clefts
        (3500, 6, (218, 116, 178), 0.9),
    ):
        path, bias = [rng.uniform(0, PERIOD_UM, (count, 2))], rng.normal(0, 0.12, count)
        for _ in range(7):
            path.append(path[-1] + step * unit(heading(path[-1]) + rng.normal(bias, 0.2)))
        copies = np.mgrid[-1:2, -1:2].reshape(2, -1).T * PERIOD_UM
        drawing.lines(np.stack(path, axis=1), colour, width, 0.12)
        fibres = drawing.layers.pop()
        drawing.layers += [Layer(fibres.points + by, fibres.colours, width) for by in copies]
    places = rng.uniform(8, PERIOD_UM - 8, (1300, 2))
    drawing.cells(places[:1050], heading(places[:1050]), radii=(5.6, 1.5), dark=0.75, vary=0.2)
    drawing.cells(places[1050:], radii=(2.7, 2.1), dark=0.85)
    stroma = np.full((side, side, 3), (236, 176, 212), np.uint8)
    _paint_layers(stroma, drawing.layers, np.zeros(2), mpp)
    stroma = cv2.GaussianBlur(stroma, (0, 0), 0.7)
    _paint_nuclei(stroma, drawing.nuclei[0], np.zeros(2), mpp)
    _paint_nuclei(stroma, drawing.nuclei[1], np.zeros(2), mpp)
    grain = sum(
        size * smooth_noise((side, side), cells, rng) for size, cells in ((9, 2), (10, 5), (7, 14))
    )
    return stroma, np.clip(128 + grain, 0, 255).astype(np.uint8)

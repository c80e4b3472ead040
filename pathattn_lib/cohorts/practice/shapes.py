"""Geometry in micrometres: star-shaped outlines by the thousand, and the drawing they make."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

Colour = tuple[int, int, int]
Floats = np.ndarray | float


def unit(angle: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


@dataclass(frozen=True, eq=False)
class Rings:
    """Closed outlines, each given by its radius at evenly spaced angles."""

    centres: np.ndarray  # [n, 2]
    radii: np.ndarray  # [n, k]

    @classmethod
    def around(
        cls,
        centres: np.ndarray,
        radius: Floats,
        rng: np.random.Generator,
        *,
        corners: int = 12,
        oval: float = 0.15,
        lobed: float = 0.06,
    ) -> "Rings":
        circles = cls(centres, np.ones((len(centres), corners)) * np.reshape(radius, (-1, 1)))
        shape = circles.waves((2,), rng) * oval + circles.waves((3, 4, 5), rng) * lobed
        return cls(centres, circles.radii * np.exp(shape))

    def __len__(self) -> int:
        return len(self.centres)

    @property
    def angles(self) -> np.ndarray:
        return np.linspace(0, 2 * np.pi, self.radii.shape[1], endpoint=False)

    @property
    def points(self) -> np.ndarray:
        return self.centres[:, None] + self.radii[..., None] * unit(self.angles)

    def waves(self, orders: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """A random ripple around each ring, of about unit amplitude: [n, k]."""
        phase = np.outer(orders, self.angles)
        weights = rng.uniform(-1, 1, (2, len(self), len(orders))) / np.sqrt(len(orders))
        return weights[0] @ np.cos(phase) + weights[1] @ np.sin(phase)

    def take(self, chosen: np.ndarray) -> "Rings":
        return Rings(self.centres[chosen], self.radii[chosen])

    def inset(self, depth: Floats) -> "Rings":
        return Rings(self.centres, np.maximum(self.radii - depth, 0.08 * self.radii))

    def offset(self, depth: float) -> "Rings":
        """Like `inset`, but `depth` away from every point of the outline, however it folds."""
        radii = self.radii - depth
        for step in range(-12, 13):
            turn, others = step * self.angles[1], np.roll(self.radii, step, axis=1)
            reach = depth**2 - (others * np.sin(turn)) ** 2
            met = others * np.cos(turn) - np.sqrt(np.abs(reach))
            radii = np.where(reach > 0, np.minimum(radii, met), radii)
        return Rings(self.centres, np.maximum(radii, 1))

    def scaled(self, factor: Floats) -> "Rings":
        return Rings(self.centres, self.radii * factor)

    def pressed(self, own: np.ndarray, discs: np.ndarray, gap: float) -> "Rings":
        """Flatten each ring, whose nominal radius is `own`, against nearby discs (x, y, r)."""
        ranks = range(2, min(len(discs), 8 + self.radii.shape[1] // 3) + 1)  # the first is itself
        apart, near = cKDTree(discs[:, :2]).query(self.centres, k=ranks)
        towards = (discs[near, :2] - self.centres[:, None]) / apart[..., None]
        wall = np.maximum((apart + own[:, None] - discs[near, 2] - gap) / 2, 4)
        closeness = np.maximum(towards @ unit(self.angles).T, 0) / wall[..., None]
        # A soft minimum of the free radius and the walls leaves rounded corners.
        limits = self.radii**-8.0 + (1.7 * own[:, None]) ** -8.0 + (closeness**8).sum(1)
        return Rings(self.centres, limits ** (-1 / 8))

    def along(self, spacing: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Places about `spacing` apart on the outlines, and the direction of the outline there."""
        starts = self.points
        steps = (np.roll(starts, -1, axis=1) - starts).reshape(-1, 2)
        lengths = np.hypot(*steps.T)
        ends = np.cumsum(lengths)
        count = int(lengths.sum() / spacing)
        at = (np.arange(count) + rng.uniform(0.25, 0.75, count)) * spacing
        side = np.searchsorted(ends, at)
        along = 1 - (ends[side] - at) / lengths[side]
        places = starts.reshape(-1, 2)[side] + steps[side] * along[:, None]
        return places, np.arctan2(steps[side, 1], steps[side, 0])

    def within(self, spacing: float, rng: np.random.Generator) -> np.ndarray:
        """Places about `spacing` apart that fill the rings: a shaken sunflower spiral in each."""
        reach = self.radii.max(axis=1, initial=0)
        counts = np.ceil(np.pi * (reach / spacing) ** 2).astype(int)
        ring = np.repeat(np.arange(len(self)), counts)
        seed = np.arange(len(ring)) - np.repeat(np.cumsum(counts) - counts, counts)
        angle = (seed * 2.39996 + rng.uniform(0, 7, len(self))[ring]) % (2 * np.pi)
        radius = spacing * np.sqrt((seed + 0.4) / np.pi)
        keep = radius < self.radii[ring, np.searchsorted(self.angles, angle, "right") - 1]
        places = self.centres[ring] + radius[:, None] * unit(angle)
        return places[keep] + rng.normal(0, 0.15 * spacing, (keep.sum(), 2))


@dataclass(frozen=True, eq=False)
class Layer:
    points: np.ndarray  # [n, k, 2]
    colours: np.ndarray  # [n, 3]
    width_um: float  # of open lines; 0 for filled polygons

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return self.points.min(1) - self.width_um, self.points.max(1) + self.width_um


@dataclass(eq=False)
class Drawing:
    """Layers in painting order, under nuclei (x, y, long and short radius, angle, darkness)."""

    rng: np.random.Generator
    layers: list[Layer] = field(default_factory=list)
    nuclei: list[np.ndarray] = field(default_factory=list)

    def fill(self, rings: Rings, colour: Colour, vary: float = 0.05) -> None:
        self.lines(rings.points, colour, 0, vary)

    def lines(self, points: np.ndarray, colour: Colour, width_um: float, vary: float = 0) -> None:
        density = self.rng.normal(1, vary, (len(points), 1))
        colours = np.clip(255 - (255 - np.array(colour)) * density, 0, 255)
        self.layers.append(Layer(points.astype(np.float32), colours, width_um))

    def cells(
        self,
        places: np.ndarray,
        angle: np.ndarray | None = None,
        *,
        radii: tuple[float, float],
        dark: float,
        vary: float = 0.12,
    ) -> None:
        n, rng = len(places), self.rng
        sizes = np.exp(rng.normal(0, vary, (n, 1)).clip(-0.4, 0.4)) * radii
        sizes *= rng.uniform(0.88, 1.12, (n, 2))
        turned = rng.uniform(0, np.pi, n) if angle is None else angle + rng.normal(0, 0.25, n)
        darkness = rng.normal(dark, 0.14, n).clip(0.2, 1)
        table = np.column_stack([places + rng.normal(0, 0.9, (n, 2)), sizes, turned, darkness])
        self.nuclei.append(table.astype(np.float32))

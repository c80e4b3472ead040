"""Tokens are not patches: the sparse matrix that takes maps to tokens, and attention back."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pathattn_lib.errors import InputError
from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.heatmap import Heatmap

# Where a map is read within a patch, in patch sides: the centres of a 3 x 3 grid.
_SAMPLES = (np.indices((3, 3)).reshape(2, -1).T + 0.5) / 3


@dataclass(frozen=True, eq=False)
class TokenMap:
    """`matrix[token, patch]` is 1 where that image token stands for that row of `bag`.

    >>> tokens = model.token_map(bag)
    >>> tokens.to_heatmap(tokens.to_tokens(human))  # the best map that this model could give
    """

    matrix: sparse.csr_array
    bag: Bag

    def __post_init__(self) -> None:
        self.bag.require_coords()

    @classmethod
    def of_runs(
        cls, starts: np.ndarray, ends: np.ndarray, bag: Bag, order: np.ndarray | None = None
    ) -> "TokenMap":
        """Token j holds the patches `order[starts[j]:ends[j]]`; runs may overlap."""
        bounds = np.concatenate([[0], np.cumsum(ends - starts)])
        places = np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], ends - starts)
        patches = places if order is None else order[places]
        members = (np.ones(len(patches), np.float32), patches, bounds)
        return cls(sparse.csr_array(members, shape=(len(starts), len(bag))), bag)

    def __len__(self) -> int:
        return self.matrix.shape[0]

    @property
    def sizes(self) -> np.ndarray:
        """The number of patches in each token."""
        return np.asarray(self.matrix.sum(axis=1)).ravel()

    def to_tokens(self, heatmap: Heatmap) -> np.ndarray:
        """Each token's mean of the map over its patches, [tokens]."""
        return self.pooled(self.sampled(heatmap))

    def sampled(self, heatmap: Heatmap) -> np.ndarray:
        """Each patch's mean of the map, [patches]."""
        coords, patch_px = self._squares()
        points = coords[:, None] + _SAMPLES * patch_px
        return heatmap.at(points.reshape(-1, 2)).reshape(len(coords), -1).mean(axis=1)

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """Each token's mean of values by patch: [(maps,) patches] to [(maps,) tokens]."""
        return ((self.matrix @ values.T).T / self.sizes).astype(np.float32)

    def to_patches(self, attention: ArrayLike) -> np.ndarray:
        """Each token's attention shared equally among its patches, [patches]."""
        return (self.matrix.T @ (self._vector(attention) / self.sizes)).astype(np.float32)

    def to_heatmap(self, attention: ArrayLike) -> Heatmap:
        """Attention on the slide: shared among patches, smoothed by one patch, with a peak of 1.

        A short token's patches get the shares that they would have in a token of the usual size.
        Otherwise a last region of one patch would be 95 times as bright as its neighbours.
        """
        fullness = np.minimum(self.sizes / np.median(self.sizes), 1)
        values = self.to_patches(self._vector(attention) * fullness)
        coords, patch_px = self._squares()
        rect = (0, 0, *self.bag.slide_size) if self.bag.slide_size else None
        return Heatmap.from_patches(coords, patch_px, values, rect).smoothed(patch_px).normalised()

    def _squares(self) -> tuple[np.ndarray, int]:
        assert self.bag.patch_px is not None
        return self.bag.require_coords(), self.bag.patch_px

    def _vector(self, attention: ArrayLike) -> np.ndarray:
        if hasattr(attention, "detach"):  # a tensor, perhaps on a GPU or in a graph
            attention = attention.detach().float().cpu().numpy()
        vector = np.asarray(attention, np.float32)
        if vector.shape not in ((len(self),), (1, len(self))):
            raise InputError(
                f"The attention has the shape {vector.shape}, but this bag has {len(self)} image "
                "tokens. Pass one value per token, for one slide."
            )
        return vector.ravel()

"""A slide as a model sees it: one feature vector per patch, and where each patch lies."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pathattn_lib.errors import InputError
from pathattn_lib.slides.hilbert import patch_order


@dataclass(frozen=True, eq=False)
class Bag:
    """`features` is float32 [patches, width]; `coords` [patches, 2] are level-0 top-left corners.

    A bag whose positions are missing or do not fit can still give a report. Whatever needs
    positions gets them from `require_coords`. `mpp` and `out_px`, the side at which the encoder saw
    a patch, are known for bags that `encode` made.
    """

    features: np.ndarray
    coords: np.ndarray | None = None
    patch_px: int | None = None
    slide_size: tuple[int, int] | None = None
    name: str = ""
    encoder: str = ""
    mpp: float | None = None
    out_px: int | None = None

    def __post_init__(self) -> None:
        features = np.asarray(self.features, dtype=np.float32)
        if features.ndim != 2 or not features.size:
            raise InputError(
                f"{self._title} needs features of shape [patches, width], with at least one "
                f"patch; got {list(features.shape)}."
            )
        object.__setattr__(self, "features", features)
        if self.coords is not None:
            coords = np.asarray(self.coords)
            if coords.shape[1:] != (2,) or not np.isfinite(coords).all():
                raise InputError(
                    f"{self._title} needs finite coordinates of shape [patches, 2]; "
                    f"got {list(coords.shape)}."
                )
            object.__setattr__(self, "coords", np.rint(coords).astype(np.int64))
        if self.patch_px is not None and not self.patch_px > 0:
            raise InputError(f"{self._title} needs a positive patch_px; got {self.patch_px}.")

    def __len__(self) -> int:
        return len(self.features)

    def __repr__(self) -> str:
        return f"Bag({self.name!r}, {len(self):,} patches x {self.features.shape[1]} features)"

    def require_coords(self) -> np.ndarray:
        """`coords`, once it is certain that each patch has a position and a size."""
        count = 0 if self.coords is None else len(self.coords)
        if self.coords is None or count != len(self):
            raise InputError(
                f"{self._title} has {len(self)} feature vectors and {count} coordinates. It can "
                "give a report, but alignment and heatmaps need one position per patch. Load the "
                ".h5 file that holds both, or encode the slide again."
            )
        if self.patch_px is None:
            raise InputError(
                f"{self._title} has no patch size, which alignment and heatmaps need. Load it "
                "with patch_px=, the side of a patch in level-0 pixels."
            )
        return self.coords

    def centres(self) -> np.ndarray:
        """The level-0 centre of each patch [patches, 2]."""
        return self.require_coords() + np.asarray(self.patch_px) / 2

    def take(self, indices: ArrayLike) -> Bag:
        """These patches, in this order. Coordinates that do not fit the features are left out."""
        chosen = np.asarray(indices)
        coords = None
        if self.coords is not None and len(self.coords) == len(self):
            coords = self.coords[chosen]
        return replace(self, features=self.features[chosen], coords=coords)

    def ordered(self, order: str) -> Bag:
        """The same patches in "hilbert" or "raster" order. Trained weights depend on the order."""
        return self.take(patch_order(self.require_coords(), order))

    @property
    def _title(self) -> str:
        return f"The bag '{self.name}'" if self.name else "The bag"

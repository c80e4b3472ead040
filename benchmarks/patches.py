"""Reading patches, and painting a heatmap from patches, beside the usual ways of doing both.

python benchmarks/patches.py [SLIDE]

Without a slide, one is drawn: pink noise in 240 px JPEG tiles, which the patches straddle.
LazySlide is measured too where it is installed; it is heavy, so give it its own environment.
"""

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import openslide
import tifffile
from PIL import Image

import pathattn_lib as pa
from pathattn_lib.slides.slide import READ_THREADS

PATCH_PX, OUT_PX = 512, 256
Reader = Callable[[np.ndarray], np.ndarray]


def best_of_three(work: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    """The least wall time, and the result."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def drawn_slide(folder: str, side: int) -> pa.Slide:
    grain = np.random.default_rng(0).integers(0, 110, (side // 6, side // 6, 1), np.uint8)
    image = cv2.resize(grain + np.uint8([130, 60, 120]), (side, side))
    path = Path(folder) / "drawn.tiff"
    tifffile.imwrite(path, image, tile=(240, 240), compression="jpeg", photometric="rgb")
    return pa.open_slide(path, mpp=0.5)


def reading(slide: pa.Slide) -> None:
    coords = pa.patch_grid(slide, PATCH_PX * slide.mpp, order="raster")[0]
    coords = coords[(coords + PATCH_PX <= slide.size).all(axis=1)][:1000]

    def read_region() -> Reader:
        handle = openslide.OpenSlide(slide.path)

        def read(corner: np.ndarray) -> np.ndarray:
            patch = handle.read_region(tuple(corner), 0, (PATCH_PX, PATCH_PX)).convert("RGB")
            return np.array(patch.resize((OUT_PX, OUT_PX), Image.Resampling.BOX))

        return read

    def lazyslide() -> Reader:
        """What its tile dataset does for each tile."""
        from wsidata.reader import OpenSlideReader

        reader = OpenSlideReader(slide.path)
        return lambda corner: reader.resize_img(
            reader.get_region(*corner, PATCH_PX, PATCH_PX), (OUT_PX, OUT_PX)
        )

    def in_threads(peer: Callable[[], Reader]) -> np.ndarray:
        with ThreadPoolExecutor(READ_THREADS) as pool:
            return np.array(list(pool.map(peer(), coords)))

    ours_s, ours = best_of_three(
        lambda: pa.open_slide(slide.path, slide.mpp).read_patches(coords, PATCH_PX, OUT_PX)
    )
    print(
        f"{len(coords)} patches of {PATCH_PX} px at {OUT_PX} on {READ_THREADS} threads: "
        f"{len(coords) / ours_s:.0f} a second"
    )
    for peer in (read_region, lazyslide):
        if peer is lazyslide and not find_spec("wsidata"):
            print("  lazyslide: not installed, so not measured")
            continue
        theirs_s, theirs = best_of_three(partial(in_threads, peer))
        gap = cv2.absdiff(ours.reshape(-1, OUT_PX), theirs.reshape(-1, OUT_PX)).max()
        assert gap <= 2, f"pixels differ by {gap} grey levels"
        print(
            f"  {peer.__name__}: {len(coords) / theirs_s:.0f} a second, so ours is "
            f"{theirs_s / ours_s:.1f}x (largest difference {gap} of 255)"
        )


def painting(count: int, patch_px: int) -> None:
    """The baseline is a sum and a count at 1/16 of the slide, filled patch by patch."""
    size, shrink = np.array([100_000, 80_000]), 16
    rng, (cols, rows) = np.random.default_rng(0), size // patch_px
    coords = np.stack(np.divmod(rng.choice(cols * rows, count, replace=False), rows), 1) * patch_px
    values = rng.random(count)

    def canvas() -> np.ndarray:
        total, cover = np.zeros((2, *size[::-1] // shrink))
        side = patch_px // shrink
        for (x, y), value in zip(coords // shrink, values, strict=True):
            total[y : y + side, x : x + side] += value
            cover[y : y + side, x : x + side] += 1
        np.divide(total, cover, out=total, where=cover > 0)
        x, y = ((coords + patch_px // 2) // shrink).T
        return total[y, x]

    def grid() -> np.ndarray:
        heatmap = pa.Heatmap.from_patches(coords, patch_px, values, (0, 0, *size))
        return heatmap.at(coords + patch_px // 2)

    (theirs_s, theirs), (ours_s, ours) = best_of_three(canvas), best_of_three(grid)
    assert np.allclose(ours, theirs, atol=1e-5)
    print(
        f"a heatmap of {count:,} patches on 100,000 x 80,000 px: {ours_s:.3f} s and "
        f"{peak_mb(grid):.0f} MB against a canvas's {theirs_s:.2f} s and {peak_mb(canvas):.0f} MB, "
        f"{theirs_s / ours_s:.0f}x"
    )


def peak_mb(work: Callable[[], np.ndarray]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(slide: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        reading(pa.open_slide(slide) if slide else drawn_slide(folder, 8192))
    painting(15_000, 512)
    painting(150_000, 224)


if __name__ == "__main__":
    main(*sys.argv[1:])

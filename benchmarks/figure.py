"""A heatmap figure of a 100,000 x 80,000 slide with 15,000 patches, from values to a PNG.

The baseline fills a canvas of a slide level, 1/16 of full size, patch by patch, and shows that.
"""

import io
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from itertools import repeat
from pathlib import Path

import imagecodecs
import matplotlib.pyplot as plt
import numpy as np
import tifffile

import pathattn_lib as pa

SIZE = (100_000, 80_000)
PATCH_PX, PATCHES, TILE_PX, CANVAS_STEP = 512, 15_000, 512, 16


def write_blank_slide(path: Path) -> pa.Slide:
    """Levels of 1, 16 and 64. The full-size level, which no figure reads, has empty tiles."""
    tile = bytes(
        imagecodecs.jpeg8_encode(np.full((TILE_PX, TILE_PX, 3), (235, 200, 225), np.uint8))
    )
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, CANVAS_STEP, 64):
            width, height = (side // step for side in SIZE)
            count = -(-width // TILE_PX) * -(-height // TILE_PX)
            tiff.write(
                iter([tile, *repeat(tile if step > 1 else b"", count - 1)]),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(TILE_PX, TILE_PX),
                compression="jpeg",
                subfiletype=int(step > 1),
            )
    return pa.open_slide(path, mpp=0.25)


def ours(slide: pa.Slide, coords: np.ndarray, values: np.ndarray) -> pa.Heatmap:
    heatmap = pa.Heatmap.from_patches(coords, PATCH_PX, values)
    pa.plot_heatmap(slide, heatmap).figure.savefig(io.BytesIO(), dpi=100)
    return heatmap


def on_a_canvas(slide: pa.Slide, coords: np.ndarray, values: np.ndarray) -> pa.Heatmap:
    width, height = (side // CANVAS_STEP for side in SIZE)
    canvas, side = np.zeros((height, width), np.float32), PATCH_PX // CANVAS_STEP
    for (x, y), value in zip(coords // CANVAS_STEP, values, strict=True):
        canvas[y : y + side, x : x + side] = value
    figure, ax = plt.subplots(figsize=(7, 5.4))
    ax.imshow(slide.read_region((0, 0, *SIZE), (width, height)))
    figure.colorbar(ax.imshow(canvas, alpha=0.6))
    figure.savefig(io.BytesIO(), dpi=100)
    return pa.Heatmap(canvas, (0, 0, *SIZE))


def measure(draw: Callable[..., pa.Heatmap], *inputs: object) -> tuple[float, float, pa.Heatmap]:
    """Peak MB of arrays, then CPU seconds in a second run without the tracer."""
    tracemalloc.start()
    draw(*inputs)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    plt.close("all")
    start = time.process_time()
    heatmap = draw(*inputs)
    return time.process_time() - start, peak, heatmap


def main() -> None:
    plt.switch_backend("agg")
    random = np.random.default_rng(0)
    columns, rows = (side // PATCH_PX for side in SIZE)
    cells = random.choice(columns * rows, PATCHES, replace=False)
    coords = np.column_stack(np.divmod(cells, rows)) * PATCH_PX
    values = random.random(PATCHES)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        slide = write_blank_slide(Path(folder, "huge.tiff"))
        (seconds, peak, ours_map), (usual_s, usual_peak, usual_map) = (
            measure(draw, slide, coords, values) for draw in (ours, on_a_canvas)
        )
    centres = coords + PATCH_PX / 2
    assert np.allclose(ours_map.at(centres), usual_map.at(centres), atol=1e-5)
    print(f"plot_heatmap   {seconds:6.2f} CPU s {peak:7.0f} MB")
    print(f"level canvas   {usual_s:6.2f} CPU s {usual_peak:7.0f} MB")
    print(f"{usual_s / seconds:.1f}x as fast (target 10x, under 1 s and 200 MB); the maps agree")


if __name__ == "__main__":
    main()

"""The viewer on a gigapixel slide, in JupyterLab and Chromium, timed by the browser's clock.

python -m benchmarks.viewer [SLIDE]    # by default, a synthetic slide of 40,000 x 25,000 px
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pathattn_lib.slides.pyramid import write_pyramid
from tests.browser.lab import (
    find_chromium,
    open_notebook,
    pixels,
    sharp,
    start_chromium,
    start_lab,
    zoom_to,
)

JUMPS = 8
# Resolves to the milliseconds from an event until a selector matches, counted in whole frames.
STOPWATCH = """([event, selector]) => {
  window.lap = new Promise((resolve) => document.addEventListener(event, () => {
    const began = performance.now();
    const look = () => requestAnimationFrame(() =>
      document.querySelector(selector) ? resolve(performance.now() - began) : look());
    look();
  }, { once: true, capture: true }));
}"""
SHARP = ".pa-stage[aria-busy=false]"


class Speckle:
    """Pink and purple noise, about as hard on JPEG as tissue is, made strip by strip."""

    shape = (25_000, 40_000, 3)

    def __init__(self) -> None:
        noise = np.random.default_rng(0).standard_normal((1000, 1000), np.float32)
        blurs = [cv2.GaussianBlur(noise, (0, 0), sigma) for sigma in (1.5, 6, 40)]
        stain = np.clip(0.4 + 0.15 * sum(blur / blur.std() for blur in blurs), 0, 1)[..., None]
        patch = (1 - stain) * (245, 205, 225) + stain * (90, 40, 130)
        self.band = np.tile(patch.astype(np.uint8), (1, 40, 1))

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.band[np.arange(*rows.indices(self.shape[0])) % len(self.band)]


def first_view(notebook: Any) -> float:
    notebook.clear()
    notebook.page.evaluate(STOPWATCH, ["run", SHARP])
    notebook.page.evaluate("document.dispatchEvent(new Event('run'))")
    notebook.run("pa.Viewer(pa.open_slide(path)).add_heatmap(heatmap)")
    return notebook.page.evaluate("lap")


def jumps(notebook: Any, viewer: Any, magnification: int) -> list[float]:
    """Clicks on the navigator, each to tissue that has not been shown."""
    zoom_to(viewer, magnification)
    navigator = sharp(viewer).locator(".pa-navigator")
    box, laps = navigator.bounding_box(), []
    for x, y in np.random.default_rng(magnification).uniform(0.1, 0.9, (JUMPS, 2)):
        notebook.page.evaluate(STOPWATCH, ["pointerdown", SHARP])
        navigator.click(position={"x": x * box["width"], "y": y * box["height"]})
        laps.append(notebook.page.evaluate("lap"))
    return laps


def restyle(notebook: Any, viewer: Any) -> list[float]:
    """Slider moves while the kernel is busy, each checked to have changed the picture."""
    laps, stage = [], viewer.locator(".pa-surface")
    with notebook.kernel_busy():
        for slider, value in (("Opacity", 1), ("Threshold", 0.6), ("Opacity", 0.3)):
            before = pixels(stage)
            notebook.page.evaluate(STOPWATCH, ["input", SHARP])
            viewer.get_by_label(slider).fill(str(value))
            laps.append(notebook.page.evaluate("lap"))
            assert (pixels(stage) != before).any(), f"{slider} did nothing without the kernel"
    return laps


def report(what: str, laps: list[float], target: str = "") -> None:
    print(f"{what:<44} median {np.median(laps):4.0f} ms, worst {max(laps):4.0f} ms  {target}")


def main() -> None:
    if not find_chromium():
        print("The viewer's benchmark needs Chromium on PATH, or PATHATTN_CHROMIUM.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(sys.argv[1]).resolve() if sys.argv[1:] else Path(scratch, "speckle.tiff")
        if not sys.argv[1:]:
            write_pyramid(path, Speckle(), 0.5)
        with (
            start_lab(Path(scratch)) as lab,
            start_chromium() as browser,
            open_notebook(lab, browser) as notebook,
        ):
            notebook.run(f"""
                import numpy as np, pathattn_lib as pa
                path, _ = {str(path)!r}, pa.Viewer
                size = pa.open_slide(path).size
                heatmap = pa.Heatmap(np.random.default_rng(0).random((250, 400)), (0, 0, *size))
            """)
            width, height = notebook.value("size")
            print(f"{width:,} x {height:,} px, with a heatmap on, in a 1280 x 1000 window")
            report("run the cell to a sharp view, first on page", [first_view(notebook)], "(1 s)")
            report("the same, later", [first_view(notebook) for _ in range(3)], "(1 s)")
            viewer = sharp(notebook.page.locator(".pa-viewer"))
            for magnification in (20, 10, 4):
                laps = jumps(notebook, viewer, magnification)
                report(f"jump to sharp at {magnification}x", laps, "(300 ms)")
            report("opacity or threshold, with the kernel busy", restyle(notebook, viewer))


if __name__ == "__main__":
    main()

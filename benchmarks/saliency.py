"""Viewer logs to saliency maps, beside the usual script, at the usual size and far beyond it.

The usual script reads the log with pandas, counts every row at each magnification on one fine
grid, and blurs the four grids with SciPy. The readings are scripted; no pixels are needed.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

import pathattn_lib as pa
from pathattn_lib.readings.reading import MAGNIFICATIONS
from pathattn_lib.readings.saliency import SIGMA_UM

Result = TypeVar("Result")
MPP = 0.25


def slide_of(width: int, height: int) -> pa.Slide:
    return pa.Slide(Path("scripted.svs"), (width, height), MPP, (0, 0, width, height), None)


def viewing(slide: pa.Slide, seconds: int, seed: int = 0) -> pd.DataFrame:
    """A 20 Hz log that holds each view for 4 s, with the tremor of a hand on the mouse."""
    rng = np.random.default_rng(seed)
    stops = rng.uniform(0.2, 0.8, (seconds // 4, 2)) * slide.size
    x, y = (np.repeat(stops, 80, axis=0) + rng.normal(0, 2, (len(stops) * 80, 2))).round(1).T
    power = np.repeat(rng.choice(MAGNIFICATIONS, len(stops)), 80)
    sizes = {"width": 19_120 / (power * MPP), "height": 9300 / (power * MPP)}
    time_s = np.arange(len(x)) / 20
    return pd.DataFrame({"time_s": time_s, "x": x, "y": y, **sizes, "magnification": power})


def write_logs(views: pd.DataFrame, folder: Path) -> dict[str, Path]:
    """The same viewing in each format."""
    views.to_csv(folder / "table.csv", index=False)
    qupath = {
        "Timestamp": views.time_s * 1000,
        "X": views.x - views.width / 2,
        "Y": views.y - views.height / 2,
        "Width": views.width,
        "Height": views.height,
        "Canvas width": 1912,
        "Canvas height": 930,
    }
    extra = {"Downsample factor": views.width / 1912, "Rotation": 0.0}
    table = pd.DataFrame(qupath).round().astype(int).assign(**extra)
    table.to_csv(folder / "qupath.tsv", sep="\t", index=False)
    stamps = np.datetime64("2024-03-01") + (views.time_s.to_numpy() * 1000).round().astype("m8[ms]")
    ticks = views[["x", "y"]].assign(
        z=1912 / views.width, time=np.char.add(stamps.astype(str), "Z")
    )
    ticks = ticks.assign(slide="65e1a7c2f3b9d40012ab34cd", user="reader@example.org")
    ticks.to_json(folder / "camicroscope.json", orient="records", lines=True)
    pa.save_reading(pa.Reading(views), folder / "our.reading.json")
    return {path.name: path for path in sorted(folder.iterdir())}


def ours(log: Path, slide: pa.Slide) -> np.ndarray:
    return pa.saliency(pa.scanpath(pa.load_reading(log, slide)), slide).values


def usual(log: Path, slide: pa.Slide, shape: tuple[int, ...]) -> np.ndarray:
    merged = np.zeros(shape)
    for power, rows in pd.read_csv(log).groupby("magnification"):
        extent = [(0, slide.size[1]), (0, slide.size[0])]
        counts = np.histogram2d(rows.y, rows.x, shape, extent)[0]
        sigma = SIGMA_UM * 10 / power / MPP * shape[1] / slide.size[0]
        blurred = gaussian_filter(counts, sigma, mode="constant")
        merged += blurred * len(rows) / blurred.sum()
    return merged


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def main() -> None:
    section, whole = slide_of(12_000, 9000), slide_of(100_000, 80_000)
    pa.saliency(pa.scanpath(pa.Reading(viewing(section, 8))), section)  # imports are not timed
    for title, slide, seconds in (
        ("3 mm section, 1 minute", section, 60),
        ("25 mm slide, 4 minutes", whole, 240),
        ("25 mm slide, 10 hours", whole, 36_000),
    ):
        with tempfile.TemporaryDirectory() as folder:
            logs = write_logs(viewing(slide, seconds), Path(folder))
            results = {name: timed(partial(ours, log, slide)) for name, log in logs.items()}
            ours_s, values = results["table.csv"]
            usual_s, expected = timed(partial(usual, logs["table.csv"], slide, values.shape))
        print(
            f"{title}: the usual script on table.csv {usual_s:.3f} s, ratio {usual_s / ours_s:.1f}"
        )
        for name, (took_s, values) in results.items():
            agreement = np.corrcoef(values.ravel(), expected.ravel())[0, 1]
            assert agreement > 0.97, f"{name} gives another map: correlation {agreement:.3f}"
            print(f"  {name:18} {took_s:7.3f} s, correlation {agreement:.3f}")
    tissue = pa.Heatmap(np.ones((400, 500)), (0, 0, *whole.size))
    for readers in (5, 50):
        paths = [pa.scanpath(pa.Reading(viewing(whole, 240, seed))) for seed in range(readers)]
        took_s, _ = timed(partial(pa.reader_agreement, paths, whole, tissue))
        print(f"agreement of {readers} readers: {took_s:.2f} s")


if __name__ == "__main__":
    main()

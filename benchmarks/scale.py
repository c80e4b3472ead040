"""Public calls and commands at the usual size and at ten times it. A ratio near 10 is linear.

The features are random and the readings scripted.
"""

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from saliency import slide_of, viewing

import pathattn_lib as pa
from pathattn_lib.cohorts.create import write_cohort
from pathattn_lib.slides.masks import save_mask
from pathattn_lib.slides.pyramid import write_pyramid

Jobs = Iterator[tuple[str, Callable[[], object]]]
REPORTS = [
    f"Gleason score {a}+{b}={a + b}. Perineural invasion is {state}. Margins are negative."
    for a, b in ((3, 3), (3, 4), (4, 3), (4, 5))
    for state in ("present", "absent")
]
WIDTH = 384
PATHATTN = str(Path(sys.executable).with_name("pathattn"))


def random_bag(patches: int, patch_px: int, seed: int = 0) -> pa.Bag:
    rng, side = np.random.default_rng(seed), int(np.sqrt(patches * 1.2)) + 1
    coords = np.stack(np.divmod(rng.choice(side**2, patches, replace=False), side), 1) * patch_px
    features = rng.standard_normal((patches, WIDTH), np.float32)
    return pa.Bag(features, coords, patch_px, (side * patch_px,) * 2, mpp=0.25)


def blank_slide(folder: Path, side_px: int, mpp: float = 8) -> pa.Slide:
    write_pyramid(folder / "pink.tiff", np.full((side_px, side_px, 3), (220, 140, 190), "u1"), mpp)
    return pa.open_slide(folder / "pink.tiff")


def one_slide(patches: int, folder: Path) -> Jobs:
    bag, slide = random_bag(patches, 10), blank_slide(folder, 4300)
    model = pa.HistGen.untrained(REPORTS, WIDTH, region_patches=95).requires_grad_(False)
    report, tissue = pa.generate(model, bag), pa.find_tissue(slide)
    tokens = model.token_map(bag)
    yield "Bag.ordered", lambda: bag.ordered("hilbert")
    yield "save_bag", lambda: pa.save_bag(bag, folder / "bag.h5", overwrite=True)
    yield "load_bag", lambda: pa.load_bag(folder / "bag.h5")
    yield "TokenMap.to_tokens", lambda: tokens.to_tokens(tissue)
    yield "generate, with its heatmap", lambda: pa.generate(model, bag).support
    yield "faithfulness", lambda: pa.faithfulness(model, bag, report)
    yield "map_scores", lambda: pa.map_scores(report.support, tissue, points=bag.coords)
    yield "plot_patches", lambda: drawn(pa.plot_patches(slide, bag.coords, 10, bag.features[:, 0]))
    yield "Viewer.add_report", lambda: pa.Viewer(slide).add_report(report, "report")


def one_scan(megapixels: int, folder: Path) -> Jobs:
    side = round(1000 * megapixels**0.5)
    slide, labels = blank_slide(folder, side, mpp=1), np.zeros((side // 8,) * 2, np.uint8)
    labels[::2] = 3
    save_mask(
        pa.Mask(labels, (0, 0, side, side), {0: "glass", 3: "pattern 3"}), folder / "mask.png"
    )
    mask, (coords, patch_px) = pa.load_mask(folder / "mask.png", slide), pa.patch_grid(slide, 256)
    tumour = mask.tumour()
    yield "find_tissue", lambda: pa.find_tissue(pa.open_slide(slide.path))
    yield "patch_grid", lambda: pa.patch_grid(pa.open_slide(slide.path), 256)
    yield "read_patches", lambda: slide.read_patches(coords, patch_px, 112)
    yield "load_mask", lambda: pa.load_mask(folder / "mask.png", slide)
    yield "plot_mask", lambda: drawn(pa.plot_mask(slide, mask))
    yield "plot_comparison", lambda: drawn(pa.plot_comparison(slide, {"a": tumour}).axes[0])


def one_reading(minutes: int, folder: Path) -> Jobs:
    slide = blank_slide(folder, 2500)
    said = tuple(
        pa.Utterance(t, t + 3, "Pattern four here.") for t in range(0, minutes * 60 - 3, 6)
    )
    reading, tissue = pa.Reading(viewing(slide, minutes * 60), said), pa.find_tissue(slide)
    path = folder / "a.reading.json"
    yield "save_reading", lambda: pa.save_reading(reading, path, overwrite=True)
    yield "load_reading", lambda: pa.load_reading(path, slide)
    yield "coverage", lambda: pa.coverage(reading, tissue)
    yield "plot_timeline", lambda: drawn(pa.plot_timeline(reading))
    yield "plot_scanpath", lambda: drawn(pa.plot_scanpath(slide, pa.scanpath(reading)))
    yield "Viewer.replay", lambda: pa.Viewer(slide).replay(reading)
    yield "TranscriptEditor", lambda: pa.TranscriptEditor(path)


def many_slides(count: int, folder: Path) -> Jobs:
    names = [f"slide-{number}" for number in range(count)]
    for number, name in enumerate(names):
        pa.save_bag(random_bag(300, 1024, number), folder / f"{name}.h5")
        viewing(slide_of(19_456, 19_456), 20, number).to_csv(folder / f"{name}.csv", index=False)
    reports = [REPORTS[number % len(REPORTS)] for number in range(count)]
    cases = pd.DataFrame({"slide_id": names, "split": "train", "report": reports, "mpp": 0.25})
    logs = pd.DataFrame({"slide_id": names, "log": cases["slide_id"] + ".csv"})
    write_cohort(folder, cases.assign(features=cases["slide_id"] + ".h5"), logs)
    cohort, model = pa.open_cohort(folder), pa.HistGen.untrained(REPORTS, WIDTH, beams=1)

    def train() -> object:
        fresh = pa.HistGen.untrained(REPORTS, WIDTH)
        return pa.fine_tune(
            fresh, pa.open_cohort(folder), epochs=1, folder=tempfile.mkdtemp(dir=folder)
        )

    def create() -> object:
        made = Path(tempfile.mkdtemp(dir=folder), "cohort")
        return pa.create_cohort(made, reports=folder / "cases.csv", features=folder)

    def command(name: str) -> object:
        return subprocess.run([PATHATTN, name, folder], check=True, capture_output=True)

    yield "create_cohort", create
    yield "pathattn features, all done", lambda: command("features")
    yield "open_cohort", lambda: pa.open_cohort(folder)
    yield "pathattn check", lambda: command("check")
    yield "fine_tune, one epoch", train
    yield "evaluate", lambda: pa.evaluate(model, cohort, cohort.cases)
    yield "text_scores", lambda: pa.text_scores(reports, reports[::-1], "wsi_llava")
    numbered = [f"Case {number}. {report}" for number, report in enumerate(reports)]
    yield "finding_scores", lambda: pa.finding_scores(numbered, reports)


def many_readers(count: int, folder: Path) -> Jobs:
    slide = blank_slide(folder, 2500)
    logs = [viewing(slide, 220, number) for number in range(count)]
    readings = [pa.Reading(log, reader=f"reader {number}") for number, log in enumerate(logs)]
    paths, tissue = [pa.scanpath(reading) for reading in readings], pa.find_tissue(slide)
    yield "scanpath", lambda: [pa.scanpath(reading) for reading in readings]
    yield "saliency", lambda: pa.saliency(paths, slide)
    yield "reader_agreement", lambda: pa.reader_agreement(paths, slide, tissue)
    yield "Viewer.add_readings", lambda: pa.Viewer(slide).add_readings(readings)

    def lesson() -> object:
        made = pa.make_lesson(Path(tempfile.mkdtemp(dir=folder), "lesson"), slide, readings)
        return made.feedback(readings[0])

    yield "make_lesson and feedback", lesson


def drawn(ax: plt.Axes) -> None:
    ax.figure.savefig(io.BytesIO(), format="png")
    plt.close(ax.figure)


def seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def compare(jobs: Callable[[int, Path], Jobs], usual: int, unit: str) -> None:
    print(f"{usual:,} against {10 * usual:,} {unit}")
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as ten:
        pairs = zip(jobs(usual, Path(one)), jobs(10 * usual, Path(ten)), strict=True)
        for (name, small), (_, large) in pairs:
            small()  # warms up
            small_s, large_s = seconds(small), seconds(large)
            print(f"  {name:28} {small_s:7.3f} s {large_s:7.3f} s {large_s / small_s:5.1f}x")


def start_up() -> None:
    commands = {
        "import pathattn_lib": [sys.executable, "-c", "import pathattn_lib"],
        "pathattn --help": [PATHATTN, "--help"],
    }
    for name, command in commands.items():
        run = partial(subprocess.run, command, check=True, capture_output=True)
        print(f"{name}: {min(seconds(run) for _ in range(3)):.2f} s")


def main() -> None:
    start_up()
    compare(one_slide, 15_000, "patches")
    compare(one_scan, 40, "megapixels")
    compare(one_reading, 4, "minutes of one reading")
    compare(many_readers, 5, "readers of one slide")
    compare(many_slides, 120, "slides of 300 patches")


if __name__ == "__main__":
    main()

"""A scripted viewing, and writers that log it as each tool does."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from pathattn_lib.readings.reading import Reading
from pathattn_lib.slides.slide import Slide

STOPS = [(9000, 6000, 4, 3), (20000, 15000, 10, 5), (31000, 9000, 20, 4)]  # x, y, power, seconds


def blank_slide(name="case", size=(40_000, 30_000), mpp=0.5, offset=(0, 0)):
    """A slide with a size and a scale; readings never touch its pixels."""
    return Slide(Path(f"{name}.svs"), size, mpp, (*offset, *size), None)


def viewports(time_s, x, y, power, mpp=0.5):
    downsample = 10 / (np.asarray(power, float) * mpp)
    sizes = {"width": 1912 * downsample, "height": 930 * downsample}
    return pd.DataFrame({"time_s": time_s, "x": x, "y": y, **sizes, "magnification": power})


def jumps(stops=STOPS, hertz=20, mpp=0.5):
    """Viewports that tick at `hertz` and jump from stop to stop."""
    stops = np.array(stops, float)
    x, y, power, _ = np.repeat(stops, np.round(stops[:, 3] * hertz).astype(int), axis=0).T
    return viewports(np.arange(len(x)) / hertz, x, y, power, mpp)


def reading_of(stops=STOPS, mpp=0.5, **fields):
    return Reading(jumps(stops, mpp=mpp), **fields)


def wander(seed, seconds=221, hertz=60):
    """A viewing with pauses of about 3 s, joined by glides that take a fifth of the time."""
    rng = np.random.default_rng(seed)
    foci = rng.uniform((6000, 5000), (34_000, 25_000), (5, 2))
    time_s, keys, focus = 0.0, [], foci[0]
    while time_s < seconds:
        focus = foci[rng.integers(5)] if rng.random() < 0.3 else focus
        power = rng.choice([2, 4, 10, 20], p=[0.2, 0.3, 0.3, 0.2])
        view = (*(focus + rng.normal(0, 900, 2)), np.log(power))
        keys += [(time_s, *view), (time_s := time_s + rng.lognormal(0.9, 0.6), *view)]
        time_s += rng.uniform(0.4, 1.1)
    ticks = np.arange(0, seconds, 1 / hertz)
    times, *tracks = np.array(keys).T
    x, y, log_power = (np.interp(ticks, times, track) for track in tracks)
    return viewports(ticks, x, y, np.exp(log_power))


def events(views):
    """Only the rows at which the view changed, and a closing row."""
    changed = views[["x", "y", "magnification"]].diff().ne(0).any(axis=1)
    changed.iloc[-1] = True
    return views[changed]


def qupath_text(views, modern=True, separator="\t", mpp=0.5):
    columns = {
        "Timestamp": views.time_s * 1000,
        "X": views.x - views.width / 2,
        "Y": views.y - views.height / 2,
        "Width": views.width,
        "Height": views.height,
        "Canvas width": 1912,
        "Canvas height": 930,
    }
    table = pd.DataFrame(columns).round().astype(int)
    if modern:
        table["Downsample factor"], table["Rotation"] = 10 / (views.magnification * mpp), 0.0
    table["Cursor X"], table["Cursor Y"] = ("-1", "12,5") if modern else ("", "")
    return table.to_csv(sep=separator, index=False, lineterminator="\n")


def camicroscope_ticks(views, slide="5f1a", user="ada", start="2024-03-01T09:00", **extra):
    stamps = np.datetime64(start) + (views.time_s.to_numpy() * 1000).round().astype("m8[ms]")
    fixed = {"_id": {"$oid": "65e1"}, "slide": slide, "user": user, **extra}
    return [
        {**fixed, "x": x, "y": y, "z": 1912 / width, "time": f"{stamp}Z"}
        for x, y, width, stamp in zip(
            views.x, views.y, views.width, stamps.astype(str), strict=True
        )
    ]


def pat_entry(name="TCGA-EJ-5499.jpg", subject=7, **changes):
    points = {"X": [40, 20, 20], "Y": [64, 96, 96], "M": [1, 10, 40], "length": 3}
    rest = {"height": 80, "width": 128, "split": "train", "correct": 1}
    return {"name": name, "subject": subject, **points, **rest, **changes}


def written(path, content):
    """`path`, holding text, a table as CSV, or anything else as JSON."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False, lineterminator="\n")
    text = content if isinstance(content, str) else json.dumps(content)
    path.write_bytes(text.encode())
    return path


def correlation(first, second):
    return np.corrcoef(first.values.ravel(), second.values.ravel())[0, 1]

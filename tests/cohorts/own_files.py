"""Small stand-ins for what a researcher brings: slides, logs, transcripts and an encoder."""

import json

import numpy as np
import pandas as pd

from pathattn_lib.slides.bag import Bag
from pathattn_lib.slides.bag_files import save_bag
from pathattn_lib.slides.pyramid import write_pyramid

SIZE, MPP = (640, 512), 2.0


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def text(path, content):
    made(path).write_text(content, encoding="utf-8")
    return path


def slide(path):
    """Pink all over, and different for each name."""
    noise = np.random.default_rng(list(path.name.encode())).integers(0, 30, (*SIZE[::-1], 1))
    write_pyramid(made(path), (np.array([200, 120, 190]) + noise).astype(np.uint8), MPP)
    return path


def log(path, x=200, y=100):
    """Ten seconds at one spot."""
    rows = {"time_s": np.arange(11), "center_x": x, "center_y": y, "magnification": 20}
    pd.DataFrame(rows).to_csv(made(path), index=False)
    return path


def speech(path, *starts, words="perineural invasion here"):
    cues = [f"00:{start:02}.000 --> 00:{start + 3:02}.000\n{words}\n" for start in starts or [2]]
    return text(path, "\n".join(["WEBVTT\n", *cues]))


def camicroscope(path, *openings):
    """Each opening is (slide, user, x)."""
    ticks = [
        {"slide": name, "user": user, "x": x, "y": 99, "z": 4, "time": f"2024-01-01T00:00:0{s}Z"}
        for name, user, x in openings
        for s in range(6)
    ]
    return text(path, json.dumps(ticks))


def features(path, width=8, **fields):
    coords = np.array([[0, 0], [128, 0], [256, 128]])
    fields = {"coords": coords, "patch_px": 128, "slide_size": SIZE} | fields
    save_bag(Bag(np.ones((3, width), np.float32), **fields), made(path))
    return path


def encoder(folder):
    """A ViT with random weights, 16 wide."""
    from transformers import ViTConfig, ViTModel

    sizes = {"hidden_size": 16, "intermediate_size": 16, "image_size": 32, "patch_size": 16}
    ViTModel(ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)).save_pretrained(folder)
    pixels = {"do_normalize": True, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    text(folder / "preprocessor_config.json", json.dumps(pixels))
    return folder

"""The files and names that the manual's examples speak of, small and made up.

Each function is named after a page. It writes to the working folder, and returns further names.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

import pathattn_lib as pa
from pathattn_lib.cohorts.practice import build
from pathattn_lib.models.histgen.official_vocabularies import WordVocabulary
from pathattn_lib.slides.masks import save_mask
from tests.alignment.small_runs import small_model
from tests.cohorts import own_files as own
from tests.models.test_wsi_llava import write_layout
from tests.readings.test_transcribe import write_webm
from tests.readings.viewings import pat_entry, qupath_text, viewports, written

TCGA = "TCGA-EJ-5499-01Z-00-DX1"
VIEWS = viewports(np.arange(11), 300, 200, 40, own.MPP)


def every_page(cohort):
    case = cohort.showcase()[0]
    bag, model = cohort.bag(case), small_model(cohort)
    maps = dict.fromkeys(["heatmap", "readers_map", "model_map"], case.saliency())
    names = {"cohort": cohort, "case": case, "slide": case.slide(), "bag": bag, "model": model}
    return {"pa": pa, "report": pa.generate(model, bag), **names, **maps}


def readme(request):
    import transformers as hf

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    ids = torch.arange(8)[None]
    return {
        "model": hf.LlamaForCausalLM(hf.LlamaConfig(vocab_size=8, num_hidden_layers=1, **sizes)),
        "batch": {"input_ids": ids, "labels": ids},
        "answer_rows": slice(5, 8),
        "image_columns": slice(0, 4),
        "human": torch.tensor([[0.0, 1, 2, 0]]),
    }


def collecting(request):
    own.slide(Path("my cohort/a.tiff"))
    pa.create_cohort("my cohort", "my cohort")
    voice = write_webm(Path("voice.webm"), np.zeros(16_000, np.int16))
    pa.save_reading(pa.Reading(VIEWS, slide="a", audio=voice), "my cohort/readings/a.reading.json")


def downloads(request):
    for split, name in (("train", TCGA), ("test", "TCGA-2A-A8VL-01Z-00-DX1")):
        own.slide(Path(f"data/downloads/slides/{name}.tiff"))
        _mask(Path(f"data/downloads/masks/{name}-labels.png"), (200, 0, 0))
        talk = [{"value": "<image>Write the report."}, {"value": "Gleason 3+4."}]
        items = [{"image": f"TCGA-PRAD/{name}.pt", "conversations": talk}]
        own.text(Path(f"data/downloads/reports/prostate_{split}.json"), json.dumps(items))


def cohorts(request):
    own.slide(Path("scans/case_1.tiff"))
    own.log(Path("tracking/case_1_ada.csv"))
    reports = pd.DataFrame({"slide_id": ["case_1"], "report": ["Gleason 3+4."]})
    reports.to_excel("reports.xlsx", index=False)


def readings(request):
    written(Path("tracking.tsv"), qupath_text(VIEWS, mpp=own.MPP))
    own.speech(Path("voice.vtt"))
    own.camicroscope(Path("log.json"), ("5f1a", "ada", 9), ("5f1a", "ben", 9), ("5f1b", "ada", 9))
    written(Path("pat.json"), [pat_entry()])
    table = pd.DataFrame({"x": [100] * 11, "y": 100, "width": 200, "height": 100})
    table.assign(Zeit=np.arange(11) * 1000, mag=20).to_excel("log.xlsx", index=False)
    log = {"time_s": np.arange(11), "centre_x": 200, "centre_y": 100, "zoom": "10x"}
    written(Path("log.csv"), pd.DataFrame(log))
    shutil.copy(write_webm(Path("voice.webm"), np.zeros(16_000, np.int16)), "voice.m4a")
    slide, other = (pa.open_slide(own.slide(Path(f"{name}.tiff"))) for name in (TCGA, "other"))
    return {"slide": slide, "other_slide": other}


def slides(request):
    own.slide(Path("case.svs"))
    outline = {"type": "Polygon", "coordinates": [[[0, 0], [99, 0], [99, 99], [0, 0]]]}
    classes = [{"classification": {"name": name}} for name in ("Tumor", "Region A")]
    regions = [{"type": "Feature", "geometry": outline, "properties": each} for each in classes]
    written(Path("case.geojson"), regions[:1])
    written(Path("regions.geojson"), regions[1:])
    _mask(Path("painted.png"), (200, 0, 0))
    save_mask(pa.Mask(np.array([[0, 3, 4]]), (0, 0, *own.SIZE), {}), "grades.png")


def models(request):
    reports = request.getfixturevalue("reports")
    written(Path("annotation.json"), {"train": [{"report": text} for text in reports * 10]})
    rows = len(WordVocabulary.from_reports(reports, 1).words)
    sizes = {"mapping_width": 8, "width": 8, "feed_forward_width": 8, "layers": 1}
    settings = replace(pa.HistGen.untrained(reports, 384).settings, vocabulary_size=rows, **sizes)
    weights = pa.HistGen(replace(settings, memory_rows=512, prototypes=512)).state_dict()
    weights["encoder.layer.0.position_embeddings.weight"] = torch.zeros(1043, 8)
    torch.save({"state_dict": weights}, "model_best.pth")

    base = shutil.copytree(request.getfixturevalue("llama_folder"), "checkpoints/llava-v1.5-7b")
    write_layout("lora", Path("checkpoints/wsi-llava"), Path(base))
    torch.save(torch.randn(576, 1024), own.made(Path("TCGA-PRAD/slide.pt")))
    features = np.random.default_rng(0).random((9, 384))
    return {
        **dict.fromkeys(["reports", "training_reports"], reports),
        **dict.fromkeys(["features", "training_features"], features),
        "ids": [0, 1, 2],
        "tile_corners": np.array([[0, 0], [512, 0], [512, 512]]),
    }


def practice_cohort(request):
    fewer = replace(build.SIZES["smoke"], counts=(0, 1, 0, 0, 0))
    request.getfixturevalue("monkeypatch").setitem(build.SIZES, "smoke", fewer)
    for grade, name in enumerate(["benign", "gleason3", "gleason4", "gleason5"]):
        for number in range(5):
            tile = Image.new("RGB", (750, 750), (160 + 20 * grade, 20 + 12 * number, 180))
            tile.save(own.made(Path(f"graded tiles/{name}/{number}.jpg")))


def teaching(request):
    own.slide(Path("slides/case 12.svs"))
    own.slide(Path(f"slides/{TCGA}.svs"))
    pa.save_reading(pa.Reading(VIEWS, slide="case 12"), "recordings/a.reading.json")
    written(Path("scanpaths.json"), [pat_entry()])


def _mask(path, colour):
    image = Image.new("RGB", (own.SIZE[0] // 8, own.SIZE[1] // 8), "white")
    image.paste(colour, (10, 10, 30, 30))
    image.save(own.made(path))

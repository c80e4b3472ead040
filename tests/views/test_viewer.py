"""The kernel's side of the viewer. What a browser makes of it is tested in tests/browser."""

import json
import subprocess
import sys
import zlib
from types import SimpleNamespace

import imagecodecs
import ipywidgets
import numpy as np
import openslide
import pandas as pd
import pytest

import pathattn_lib as pa
from pathattn_lib.readings.reading import COLUMNS
from pathattn_lib.slides.pyramid import write_pyramid


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    y, x = np.mgrid[:1501, :2203]
    image = np.dstack([x * 255 // 2203, y * 255 // 1501, 0 * x + 128]).astype(np.uint8)
    path = tmp_path_factory.mktemp("viewer") / "ramp.tiff"
    write_pyramid(path, image, 4.0)
    return pa.open_slide(path)


def ask(viewer, kind, buffers=(), **fields):
    """Send a request as the browser does, and return the reply and its buffers."""
    replies = []
    viewer.send = lambda *reply: replies.append(reply)
    viewer._handle_custom_msg({"id": "1", "kind": kind, "fields": fields}, list(buffers))
    json.dumps(replies[0][0], allow_nan=False)
    return replies[0]


def fetch(viewer, index, *options):
    """The layer as it comes with these entries chosen in its menus."""
    layer = viewer.get_state()["_layers"][index]
    menus = zip(layer["choices"], options, strict=True)
    chosen = [menu["options"].index(option) for menu, option in menus]
    fields, buffers = ask(viewer, "layer", layer=layer["id"], chosen=chosen)
    if not buffers:
        return fields, None
    return fields, np.frombuffer(zlib.decompress(buffers[0]), np.uint8).reshape(fields["rows"], -1)


def reading_at(x, y, magnification, text, **who):
    rows = [(time_s, x, y, 500, 300, magnification) for time_s in range(5)]
    return pa.Reading(pd.DataFrame(rows, columns=COLUMNS), (pa.Utterance(1, 3, text),), **who)


def test_tiles_equal_openslides_pixels_and_end_at_the_edge(slide):
    _, jpegs = ask(pa.Viewer(slide), "tiles", tiles=[[0, 3, 2], [0, 8, 5], [3, 1, 0]])
    inner, corner, coarse = map(imagecodecs.jpeg8_decode, jpegs)
    expected = openslide.OpenSlide(slide.path).read_region((768, 512), 0, (256, 256))
    assert np.abs(inner - np.asarray(expected, int)[..., :3]).mean() < 2
    assert corner.shape == (1501 - 1280, 2203 - 2048, 3)
    assert coarse.shape == (188, 20, 3)


def test_a_failed_request_is_answered(slide):
    fields, _ = ask(pa.Viewer(slide), "tiles", tiles=[[0, 9, 0]])
    assert "no tile" in fields["error"]


def test_a_heatmap_is_scaled_to_its_peak_and_gaps_stay_clear(slide):
    heatmap = pa.Heatmap(np.array([[np.nan, -1, 2e-6, 8e-6]]), (10, 20, 400, 100))
    fields, grid = fetch(pa.Viewer(slide).add_heatmap(heatmap), 0)
    assert grid.tolist() == [[0, 0, 64, 255]]
    assert (list(fields["rect"]), fields["empty"]) == ([10, 20, 400, 100], False)


def test_a_mask_lists_only_the_classes_that_it_holds(slide):
    mask = pa.Mask(np.array([[0, 700, 3]]), (0, 0, 30, 10), {3: "pattern 3", 4: "pattern 4"})
    fields, grid = fetch(pa.Viewer(slide).add_mask(mask), 0)
    assert [fields["classes"][index - 1]["name"] for index in grid[0, 1:]] == ["700", "pattern 3"]
    assert (grid[0, 0], len(fields["classes"])) == (0, 2)


def test_readings_give_maps_by_reader_finding_and_magnification(slide):
    readings = [
        reading_at(400, 400, 20, "Perineural invasion here.", reader="Ada"),
        reading_at(1800, 1100, 10, "Gleason pattern four.", reader="Ada"),
        reading_at(1100, 700, 10, "Nothing to see.", reader="Bo"),
    ]
    viewer = pa.Viewer(slide).add_readings(readings)

    def peak(*options):
        fields, grid = fetch(viewer, 0, *options)
        row, column = np.unravel_index(grid.argmax(), grid.shape)
        place = (np.array([column, row]) + 0.5) / grid.shape[::-1] * slide.size
        return None if fields["empty"] else tuple(place.round(-2))

    assert peak("All readers", "Perineural invasion", "Every zoom") == (400, 400)
    assert peak("All readers", "All findings", "10×") == (1800, 1100)
    assert peak("Ada, reading 2", "All findings", "Every zoom") == (1800, 1100)
    assert peak("Bo", "All findings", "Every zoom") is None
    assert peak("Bo", "Everything viewed", "Every zoom") == (1100, 700)
    path, _ = fetch(viewer, 1, "Ada")
    assert [(point["x"], point["y"]) for point in path["points"]] == [(400, 400)]
    assert path["classes"][0]["name"] == "Perineural invasion"


def test_the_first_layer_is_shown_and_a_name_used_again_replaces_it(slide):
    first, second = (pa.Heatmap(np.eye(2)[[row]], (0, 0, 9, 9)) for row in (0, 1))
    viewer = pa.Viewer(slide).add_heatmap(first, "A").add_heatmap(first, "B")
    viewer.add_heatmap(second, "A")
    assert [layer["name"] for layer in viewer.get_state()["_layers"]] == ["B", "A"]
    assert (viewer.heatmap, fetch(viewer, 1)[1].tolist()) == ("A", [[0, 255]])


def test_a_report_without_support_is_text_alone(slide):
    report = SimpleNamespace(text="Benign.", support=None, sentences=[])
    viewer = pa.Viewer(slide).add_report(report)
    assert (viewer.heatmap, viewer.get_state()["_layers"][0]["sentences"]) == ("", ["Benign."])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda viewer: viewer.add_mask(None), "needs a Mask"),
        (lambda viewer: viewer.add_heatmap(np.eye(2)), "needs a Heatmap"),
        (lambda viewer: viewer.replay("a.reading.json"), "needs a Reading"),
        (lambda viewer: setattr(viewer, "heatmap", "typo"), "no heatmap 'typo'"),
        (lambda viewer: viewer.fly_to(np.nan, 0), "Cannot fly"),
        (lambda viewer: viewer.record("here", reader=" "), "needs its reader"),
        (lambda viewer: viewer.record(viewer.slide.path / "x", reader="A"), "cannot be written"),
        (pa.link_viewers, "two viewers"),
    ],
)
def test_a_mistake_is_refused_in_the_cell_that_makes_it(slide, misuse, message):
    with pytest.raises(pa.InputError, match=message):
        misuse(pa.Viewer(slide))


def test_state_stays_small_and_the_bundle_is_shared(slide):
    big = pa.Heatmap(np.random.default_rng(0).random((2000, 2000)), (0, 0, 9, 9))
    states = [pa.Viewer(slide).add_heatmap(big).get_state() for _ in range(2)]
    assert len(states[0].pop("_thumbnail")) + len(json.dumps(states[0])) < 50_000
    assert states[0]["_bundle"] == states[1]["_bundle"]

    ipywidgets.Widget.close_all()
    assert pa.Viewer(slide).get_state()["_bundle"] != states[0]["_bundle"]


def test_the_widgets_load_no_torch():
    code = "import sys, pathattn_lib as pa; pa.Worklist, pa.TranscriptEditor; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "anywidget" in loaded and "torch" not in loaded

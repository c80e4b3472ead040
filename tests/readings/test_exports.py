import json
import random

import numpy as np
import pytest

import pathattn_lib as pa
from pathattn_lib.readings.load import logged_slides
from tests.readings.viewings import blank_slide, camicroscope_ticks, jumps, pat_entry, written

SLIDE = blank_slide()
VIEWS = jumps(hertz=1)
TCGA = blank_slide("TCGA-EJ-5499-01Z-00-DX1.bda3d0ed-5295")


@pytest.fixture
def export(tmp_path):
    ticks = [
        *camicroscope_ticks(VIEWS),
        *camicroscope_ticks(VIEWS[:5], start="2024-03-01T09:10"),
        *camicroscope_ticks(VIEWS[:7], user="ben"),
        *camicroscope_ticks(VIEWS[:3], slide=42),
    ]
    random.Random(0).shuffle(ticks)
    return written(tmp_path / "log.json", ticks)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_camicroscope_array_and_lines_give_the_viewing(tmp_path, encoding):
    ticks = camicroscope_ticks(VIEWS)[::-1]
    lines = "".join(
        json.dumps({**tick, "time": {"$date": tick["time"]}}) + "\r\n" for tick in ticks
    )
    for text in (json.dumps(ticks, indent=1), lines):
        (tmp_path / "log.txt").write_bytes(text.encode(encoding))
        reading = pa.load_reading(tmp_path / "log.txt", SLIDE)
        np.testing.assert_allclose(reading.viewports, VIEWS)
        assert (reading.reader, reading.slide) == ("ada", "case")


def test_magnification_comes_from_the_scan_and_not_from_the_interface(tmp_path):
    log = written(tmp_path / "log.json", [{**camicroscope_ticks(VIEWS)[0], "z": 1}])
    for mpp, power in ((0.5, 20), (0.25, 40)):
        assert pa.load_reading(log, blank_slide(mpp=mpp)).viewports.magnification[0] == power


def test_an_export_splits_by_slide_reader_and_gap(export):
    assert logged_slides(export).keys() == {"5f1a", "42"}
    found = pa.load_readings(export, {"5f1a": SLIDE, 42: blank_slide("second")})
    assert sorted((each.slide, each.reader, len(each.viewports)) for each in found) == [
        ("case", "ada", 5),
        ("case", "ada", 12),
        ("case", "ben", 7),
        ("second", "ada", 3),
    ]
    assert len(pa.load_reading(export, SLIDE, slide_id="5f1a", reader="ben").viewports) == 7


def test_two_tabs_are_told_apart_by_view_id(tmp_path):
    ticks = camicroscope_ticks(VIEWS, viewId="a") + camicroscope_ticks(VIEWS[:4], viewId="b")
    found = pa.load_readings(written(tmp_path / "log.json", ticks), SLIDE)
    assert [len(reading.viewports) for reading in found] == [12, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "no reading of the slide 'case'.*'5f1a'.*slide_id="),
        ({"slide_id": "5f1a"}, "3 readings.*reader="),
        ({"slide_id": "42", "reader": "ben"}, "by 'ben'.*'ada'"),
    ],
)
def test_an_export_never_lends_another_slides_or_readers_viewing(export, options, message):
    with pytest.raises(pa.InputError, match=message):
        pa.load_reading(export, SLIDE, **options)


def test_a_large_export_is_read_again_once_it_changes(tmp_path):
    for user in ("ada", "grace"):
        log = written(tmp_path / "log.json", camicroscope_ticks(jumps(hertz=700), user=user))
        assert log.stat().st_size > 1e6
        assert pa.load_reading(log, SLIDE).reader == user


def test_pat_x_is_the_row_and_its_points_weigh_equally(tmp_path):
    entries = [pat_entry(expertise="resident"), pat_entry("TCGA-EJ-7783.jpg")]
    reading = pa.load_reading(written(tmp_path / "pat.json", entries), TCGA)
    points = pa.scanpath(reading).points[["x", "y", "magnification", "dwell_s"]]
    expected = [[20_000, 15_000, 1, 1], [30_000, 7500, 10, 1], [30_000, 7500, 40, 1]]
    np.testing.assert_allclose(points, expected)
    assert (reading.reader, reading.expertise, reading.timed) == ("7", "resident", False)


def test_pat_readings_go_to_their_own_slides_only(tmp_path):
    log = written(tmp_path / "pat.json", [pat_entry(), pat_entry(subject=8)])
    second_block = blank_slide("TCGA-EJ-5499-01Z-00-DX2.ab")
    found = pa.load_readings(log, [second_block, TCGA])
    assert [(each.slide, each.reader) for each in found] == [(TCGA.name, "7"), (TCGA.name, "8")]
    with pytest.raises(pa.InputError, match="no reading of the slide"):
        pa.load_readings(log, second_block)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([pat_entry(M=[1, 2])], "entry 1.*3, 3 and 2 values"),
        ([pat_entry(X=[64, 96, 96])], r"\$\[0\].X\[1\]"),
        ([{**camicroscope_ticks(VIEWS)[0], "time": "noon"}], "entry 1: 'noon'"),
        ([{**camicroscope_ticks(VIEWS)[0], "z": 0}], r"\$\[0\].z"),
        ({"type": "FeatureCollection"}, "missing required field"),
        ([], "no viewports"),
    ],
)
def test_a_faulty_export_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(pa.InputError, match=f"log.json.*{message}"):
        pa.load_reading(written(tmp_path / "log.json", content), TCGA)


def test_a_file_past_the_limit_is_refused_unread(export, monkeypatch):
    monkeypatch.setattr("pathattn_lib.readings.load.MAX_LOG_MB", 0.001)
    with pytest.raises(pa.InputError, match="limit"):
        pa.load_reading(export, SLIDE)

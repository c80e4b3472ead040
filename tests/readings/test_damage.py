"""A file that is cut short or damaged gives a clear error, or what it truly still holds."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pathattn_lib as pa
from pathattn_lib.readings.speech import read_transcript
from tests.readings import viewings
from tests.readings.test_speech import FILES, SAID

SLIDE = viewings.blank_slide()
VIEWS = viewings.jumps(hertz=1)
TICKS = viewings.camicroscope_ticks(VIEWS)
LOGS = {
    "table.csv": VIEWS,
    "dated.csv": VIEWS.assign(time_s=[tick["time"] for tick in TICKS]),
    "old.csv": viewings.qupath_text(VIEWS, modern=False),
    "new.tsv": viewings.qupath_text(VIEWS),
    "array.json": TICKS,
    "lines.json": "".join(json.dumps(tick) + "\n" for tick in TICKS),
    "pat.json": [viewings.pat_entry()],
}
OURS = "a.reading.json"
SEEDED = settings(derandomize=True, max_examples=60, deadline=None, database=None)
PLACES = st.integers(0, 10**6)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """For each name: its path, its whole bytes, and the rows that it holds."""
    folder = tmp_path_factory.mktemp("damage")
    paths = [viewings.written(folder / name, text) for name, text in (LOGS | FILES).items()]
    paths.append(pa.save_reading(pa.Reading(VIEWS, SAID), folder / OURS))
    return {path.name: (path, path.read_bytes(), rows(path)) for path in paths}


def rows(path):
    if path.name in FILES:
        return read_transcript(path)
    reading = pa.load_reading(path, SLIDE)
    assert np.isfinite(pa.saliency(pa.scanpath(reading), SLIDE, cell_um=2000).values).all()
    return reading.viewports.to_numpy().tolist()


def rows_or_none(path, data):
    path.write_bytes(data)
    try:
        return rows(path)
    except pa.InputError as error:
        assert path.name in str(error)
        return None


@pytest.mark.parametrize("name", [*LOGS, OURS])
@SEEDED
@given(cut=PLACES)
def test_a_cut_log_is_refused_or_is_the_start_of_the_whole(files, name, cut):
    path, data, whole = files[name]
    found = rows_or_none(path, data[: cut % len(data)])
    assert found is None or found == whole[: len(found)]


@pytest.mark.parametrize("name", FILES)
@SEEDED
@given(cut=PLACES)
def test_a_cut_transcript_is_refused_or_keeps_its_times(files, name, cut):
    path, data, whole = files[name]
    found = rows_or_none(path, data[: cut % len(data)]) or ()
    for said in found:
        assert any(true.start_s <= said.start_s <= said.end_s <= true.end_s for true in whole)
    assert len(found) < 2 or found[0] == whole[0]


@pytest.mark.parametrize("name", [*LOGS, OURS])
@SEEDED
@given(at=PLACES, junk=st.sampled_from([b"\0", b"\xff", b"?", b"q"]), length=st.integers(1, 40))
def test_junk_in_a_log_is_refused_or_moves_no_viewport(files, name, at, junk, length):
    path, data, whole = files[name]
    at %= len(data)
    found = rows_or_none(path, data[:at] + junk * length + data[at + length :]) or []
    places = [[x, y, power] for _, x, y, _, _, power in whole]
    assert all([x, y, power] in places for _, x, y, _, _, power in found)


@pytest.mark.parametrize("name", [*LOGS, OURS, *FILES])
@SEEDED
@given(at=PLACES, gone=st.integers(0, 30), added=st.text('019e-.,:;\t\n"{}[]x', max_size=6))
def test_any_edit_is_read_or_refused_by_name(files, name, at, gone, added):
    path, data, _ = files[name]
    at %= len(data)
    rows_or_none(path, data[:at] + added.encode() + data[at + gone :])

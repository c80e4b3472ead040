"""The player, on a reading that is written out by hand."""

import re

import numpy as np
import pytest

from tests.browser.lab import expect, pixels, press, sharp, wait_for
from tests.browser.marked import MARKER_CENTRE, box_of, is_black

pytestmark = pytest.mark.browser

READING = f"""
import pandas as pd
rows = [(0, 2500, 1750, 5000, 2500, 4), (4, *{MARKER_CENTRE}, 1000, 1000, 20)]
rows += [(time_s, 900, 900, 2000, 1000, 10) for time_s in (9, 12)]
views = pd.DataFrame(rows, columns=["time_s", "x", "y", "width", "height", "magnification"])
said = (pa.Utterance(5, 8, "Perineural invasion <b>here</b>."),)
reading = pa.Reading(views, said, reader="<u>Ada</u>", simulated=True)
"""


def test_scrubbing_shows_the_readers_view_and_words(notebook):
    viewer = notebook.view(f"{READING}\npa.Viewer(slide).replay(reading)")
    expect(viewer).to_contain_text("<u>Ada</u> (simulated)")
    viewer.get_by_label("Time").fill("6")
    expect(viewer.locator(".pa-caption")).to_have_text("Perineural invasion <b>here</b>.")
    expect(viewer).to_contain_text("at 20× on their screen")

    screen = pixels(sharp(viewer).locator(".pa-frame"))
    assert screen.shape[0] == pytest.approx(screen.shape[1], abs=2)  # their window was square
    share = box_of(is_black(screen[:-80])) / len(screen)
    assert share == pytest.approx([0.372, 0.372, 0.628, 0.628], abs=0.01)

    timeline = pixels(viewer.locator(".pa-timeline"))
    labelled = np.flatnonzero((timeline[44] == (0x00, 0x72, 0xB2)).all(axis=-1))
    assert labelled[[0, -1]] / timeline.shape[1] == pytest.approx([4 / 12, 9 / 12], abs=0.01)

    viewer.get_by_label("Speed").select_option("8× speed")
    press(viewer, "Play")
    expect(viewer).to_contain_text("0:12 / 0:12")
    expect(viewer.get_by_role("button", name="Play")).to_be_visible()
    expect(viewer.locator(".pa-caption")).to_be_hidden()


def test_a_recorded_voice_plays_from_where_the_reader_scrubbed(notebook, tmp_path):
    viewer = notebook.view(f"""
        viewer = pa.Viewer(slide)
        viewer.record({str(tmp_path)!r}, reader="Ada", on_saved=lambda made, _: viewer.replay(made))
    """)
    viewer.get_by_label("Microphone").check()
    press(viewer, "Record")
    wait_for(lambda: viewer.get_by_text(re.compile("Recording 0:(0[4-9]|[1-5])")).count(), "4 s")
    press(viewer, "Stop")

    viewer.get_by_label("Time").fill("2.5")
    viewer.get_by_label("Speed").select_option("0.5× speed")
    press(viewer, "Play")
    voice = viewer.locator("audio")
    heard = (
        "({ played }) => played.length && played.end(played.length - 1) > 2.6 && played.start(0)"
    )
    assert wait_for(lambda: voice.evaluate(heard), "the voice") > 2.4
    assert voice.evaluate("(voice) => voice.playbackRate") == 0.5

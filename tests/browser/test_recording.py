"""Recording in a real browser, judged by the files that it leaves."""

from dataclasses import replace

import numpy as np
import pytest

import pathattn_lib as pa
from pathattn_lib.readings.audio import RATE, decode_audio, speech_spans
from pathattn_lib.readings.recording import read_recording
from tests.browser.lab import expect, press, sharp, wait_for, zoom_to
from tests.browser.marked import MPP

pytestmark = pytest.mark.browser


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "séance 1"


def recorder(folder):
    return f"pa.Viewer(slide).fly_to(2000, 1500, 10).record({str(folder)!r}, reader='Zoë <i>')"


def status(viewer):
    return viewer.get_by_role("status", name="Recorder")


def start(viewer):
    press(viewer, "Record")
    expect(status(viewer)).to_contain_text("Recording")


def seconds_shown(viewer):
    minutes, seconds = status(viewer).inner_text().split()[1].split(":")
    return 60 * int(minutes) + int(seconds)


def hold(viewer, seconds):
    """Stay on this view for over `seconds`, by the recorder's own clock."""
    until = seconds_shown(viewer) + seconds + 1
    wait_for(lambda: seconds_shown(viewer) >= until, "the recorder's clock")


def only_reading(folder):
    (path,) = folder.glob("*.reading.json")
    return read_recording(path)


def test_a_pan_and_zoom_come_back_at_20_hz_while_a_cell_runs(notebook, folder):
    viewer, page = notebook.view(recorder(folder)), notebook.page
    with notebook.kernel_busy():
        viewer.locator(".pa-live").evaluate("""(frame) => {
            window.edges = [];  // when the red frame comes and goes
            const note = () => edges.push(performance.now());
            new MutationObserver(note).observe(frame, { attributes: true });
        }""")
        start(viewer)
        box = viewer.locator(".pa-stage").bounding_box()
        page.mouse.move(box["x"] + 400, box["y"] + 300)
        page.mouse.down()
        page.mouse.move(box["x"] + 200, box["y"] + 350, steps=5)
        page.mouse.up()
        hold(viewer, 1)
        zoom_to(viewer, 20)
        page.evaluate("for (const end = Date.now() + 600; Date.now() < end; );")  # a stalled page
        hold(viewer, 1)
        page.keyboard.press("2")
        press(viewer, "Stop")
        expect(status(viewer)).to_contain_text("Kept in this browser")
        with page.expect_download() as download:
            press(viewer, "Download")
        assert not folder.exists()
    expect(status(viewer)).to_contain_text("Saved")

    reading = only_reading(folder)
    views = reading.viewports
    began, ended = page.evaluate("edges")
    assert len(views) / ((ended - began) / 1000) == pytest.approx(20, abs=1)
    assert np.diff(views["time_s"]) == pytest.approx(0.05)
    # At 10x a screen pixel is 1 µm, which is 2 pixels of this slide.
    size = np.array([box["width"], box["height"]])
    assert views.iloc[0, 1:].tolist() == pytest.approx([2000, 1500, *size / MPP, 10], abs=2)
    assert views.iloc[-1, 1:].tolist() == pytest.approx([2400, 1400, *size, 20], abs=2)
    marked = pa.scanpath(reading).positive("perineural_invasion")
    assert marked["magnification"].tolist() == pytest.approx([20], abs=0.5)
    assert (reading.slide, reading.reader, reading.audio) == ("marked", "Zoë <i>", None)
    assert read_recording(download.value.path()).viewports.equals(views)


def test_speech_labels_the_view_at_which_it_was_spoken(notebook, folder, voice):
    viewer = notebook.view(recorder(folder))
    expect(viewer).to_contain_text(str(folder))
    viewer.get_by_label("Microphone").check()
    # The page times the moves itself, since the voice will not wait for a slow test process.
    viewer.evaluate("""(viewer) => {
        const buttons = [...viewer.querySelectorAll("button")];
        const button = (text) => buttons.find((each) => each.textContent.endsWith(text));
        const script = [[1500, "20×"], [8500, "4×"], [10500, "Stop"]];
        new MutationObserver((_, observer) => {
            observer.disconnect();
            for (const [ms, text] of script) setTimeout(() => button(text).click(), ms);
        }).observe(viewer.querySelector(".pa-live"), { attributes: true });
    }""")
    start(viewer)
    expect(status(viewer)).to_contain_text("Saved")

    reading = only_reading(folder)
    sound = decode_audio(reading.audio)
    assert len(sound) / RATE == pytest.approx(reading.duration_s, abs=1)
    assert speech_spans(sound)[0][0] == pytest.approx(
        speech_spans(decode_audio(voice))[0][0], abs=1
    )
    spoken = pa.transcribe(reading.audio, "openai/whisper-base", reading.audio_offset_s)
    path = pa.scanpath(replace(reading, utterances=spoken))
    assert {10, 20, 4} <= set(path.points["magnification"].round())
    assert set(path.positive("perineural_invasion")["magnification"].round()) == {20}


def test_a_killed_tab_and_a_dead_kernel_keep_their_recordings(new_notebook, preamble, folder):
    notebook = new_notebook()
    viewer = notebook.view(f"{preamble}\n{recorder(folder)}")
    notebook.save()
    viewer.get_by_label("Microphone").check()
    start(viewer)
    hold(viewer, 3)
    recorded_s = seconds_shown(viewer)
    notebook.kill_tab()
    notebook.open()
    viewer = sharp(notebook.page.locator(".pa-viewer"))
    expect(status(viewer)).to_contain_text("Recovered")
    rescued = only_reading(folder)
    assert rescued.duration_s > recorded_s - 2
    assert len(decode_audio(rescued.audio)) / RATE > recorded_s - 2
    first = {path: path.read_bytes() for path in folder.iterdir()}

    start(viewer)
    zoom_to(viewer, 20)
    sharp(viewer)
    notebook.restart_kernel()
    press(viewer, "Stop")
    expect(viewer.get_by_role("button", name="Download").first).to_be_visible()
    notebook.run_all()
    expect(status(viewer)).to_contain_text("Recovered")
    (second,) = set(folder.iterdir()) - set(first)
    assert read_recording(second).viewports["magnification"].iloc[-1] == pytest.approx(20, abs=0.1)
    assert all(path.read_bytes() == content for path, content in first.items())


def test_running_the_cell_again_in_mid_reading_saves_it_once(notebook, folder):
    viewer = notebook.view(f"viewer = {recorder(folder)}\nviewer")
    viewer.get_by_label("Microphone").check()
    start(viewer)
    hold(viewer, 1)
    other_view = notebook.view("viewer")  # waits to rescue the same recording
    notebook.run_all()
    kept = """() => new Promise((done) => indexedDB.open("pathattn").onsuccess = ({ target }) => {
        const count = target.result.transaction("headers").objectStore("headers").count();
        count.onsuccess = () => done(count.result);
    })"""
    wait_for(lambda: notebook.page.evaluate(kept) == 0, "the browser to let go of its copy")
    sharp(other_view)
    assert only_reading(folder).duration_s > 1
    assert len(list(folder.iterdir())) == 2


def test_a_failed_save_is_shown_and_can_be_repeated(notebook, folder):
    viewer = notebook.view(recorder(folder))
    folder.touch()  # a file in the folder's place
    start(viewer)
    press(viewer, "Stop")
    expect(viewer.get_by_role("alert")).to_contain_text(folder.name)
    folder.unlink()
    press(viewer, "Save again")
    expect(status(viewer)).to_contain_text("Saved")
    assert only_reading(folder).reader == "Zoë <i>"


def test_public_binder_offers_no_microphone(notebook, folder):
    viewer = notebook.view(f"""
        import os, unittest.mock
        with unittest.mock.patch.dict(os.environ, BINDER_LAUNCH_HOST="binder"):
            viewer = {recorder(folder)}
        viewer
    """)
    expect(viewer).to_contain_text("public Binder")
    expect(viewer.get_by_label("Microphone")).to_be_hidden()

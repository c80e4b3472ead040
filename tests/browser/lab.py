"""Drives a real JupyterLab in Chromium, for the browser tests and the viewer's benchmark."""

import io
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from textwrap import dedent
from urllib.request import ProxyHandler, Request, build_opener

import nbformat
import numpy as np
from PIL import Image
from playwright.sync_api import Error, expect, sync_playwright

BASE_URL = "/user/reader/"
PATIENCE_MS = 60_000  # only ever used up by a failing test
QUIET = ["--disable-background-networking", "--disable-component-update", "--no-pings"]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
}

expect.set_options(timeout=PATIENCE_MS)


def find_chromium():
    names = [os.environ.get("PATHATTN_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, (shutil.which(name) for name in names if name)), None)


def wait_for(condition, what):
    """The first true value of `condition()`, for what Playwright cannot watch."""
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return value


class Lab:
    """A JupyterLab server on loopback, under a base URL, with settings of its own."""

    def __init__(self, root, origin, token):
        self.root, self.origin, self.token = root, origin, token

    def url(self, path):
        return f"{self.origin}{BASE_URL}{path}"

    def api(self, path, method="GET"):
        headers = {"Authorization": f"token {self.token}"}
        request = Request(self.url(f"api/{path}"), method=method, headers=headers)
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.loads(response.read() or "null")

    def stop_kernel(self, notebook):
        for session in self.api("sessions"):
            if session["path"] == notebook:
                self.api(f"sessions/{session['id']}", "DELETE")


@contextmanager
def start_lab(folder):
    root, private = folder / "notebooks", folder / "jupyter"
    root.mkdir(parents=True)
    for name, values in SETTINGS.items():
        path = private / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values), encoding="utf-8")
    token = secrets.token_hex(16)
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(private / "config"),
        "JUPYTER_DATA_DIR": str(private / "data"),
        "JUPYTER_RUNTIME_DIR": str(private / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(private / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(private / "workspaces"),
        "IPYTHONDIR": str(private / "ipython"),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
    ]
    options += [f"--ServerApp.base_url={BASE_URL}", "--LabApp.extension_manager=readonly"]
    options += ["--ServerApp.jpserver_extensions=jupyter_lsp=False"]
    with (folder / "jupyter.log").open("w", encoding="utf-8") as log:
        command = [sys.executable, "-m", "jupyterlab", *options]
        server = subprocess.Popen(command, cwd=root, env=environment, stdout=log, stderr=log)

    def port():
        assert server.poll() is None, f"JupyterLab stopped: see {log.name}"
        for path in (private / "runtime").glob("jpserver-*.json"):
            text = path.read_text(encoding="utf-8")
            return text.endswith("}") and json.loads(text)["port"]

    try:
        yield Lab(root, f"http://127.0.0.1:{wait_for(port, 'JupyterLab')}", token)
    finally:
        server.terminate()
        server.wait()


@contextmanager
def start_chromium(voice=None):
    """A browser whose microphone plays the WAV file `voice` once, each time that it is opened."""
    microphone = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    if voice:
        microphone.append(f"--use-file-for-fake-audio-capture={voice}%noloop")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=QUIET + microphone)


class Notebook:
    """A notebook open in a tab. Requests to other origins are refused and listed in `strays`."""

    def __init__(self, lab, context, name):
        self.lab, self.context, self.name = lab, context, name
        self.strays, self.errors = [], []
        context.set_default_timeout(PATIENCE_MS)
        elsewhere = rf"^(?!(https?|wss?)://{lab.origin.removeprefix('http://')}/)"
        context.route(re.compile(elsewhere), self._refuse)
        context.route_web_socket(
            re.compile(elsewhere), lambda socket: self.strays.append(socket.url)
        )
        self.open()

    def _refuse(self, route):
        self.strays.append(route.request.url)
        route.abort()

    def open(self):
        """Open the notebook in a new tab of the same browser profile."""
        self.page = self.context.new_page()
        self.page.on("pageerror", lambda error: self.errors.append(str(error.stack)))
        self.page.goto(self.lab.url(f"doc/tree/{self.name}?token={self.lab.token}"))
        self._wait_for_kernel()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def reload(self):
        self.save()
        self.page.reload()
        self._wait_for_kernel()

    def kill_tab(self):
        """Crash the tab's process, so that no handler gets to run."""
        with self.page.expect_event("crash"), suppress(Error):
            self.page.goto("chrome://crash")
        self.page.close()

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")

    def start(self, code):
        """Put `code` in the notebook's last cell, or a new one below, and start it."""
        self.page.evaluate(_START_CELL, dedent(code).strip())
        return self.page.locator(".jp-Notebook .jp-Cell").last

    def run(self, code):
        """Run a new cell to its end, and return the locator of that cell."""
        self.start(code)
        self.page.evaluate("window.running")
        cells = self.page.locator(".jp-Notebook .jp-Cell")
        self._raise_errors()
        return cells.nth(cells.count() - 1)

    def run_all(self):
        self.page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        self._raise_errors()

    def view(self, code):
        """Run a cell that ends in a viewer, and return that viewer once it is sharp."""
        return sharp(self.run(code).locator(".pa-viewer"))

    @contextmanager
    def kernel_busy(self):
        """A cell runs for as long as this block does."""
        release = self.lab.root / secrets.token_hex(4)
        cell = self.start(f"""
            import os, time
            print("busy".upper(), flush=True)
            while not os.path.exists({release.name!r}):
                time.sleep(0.02)
        """)
        expect(cell).to_contain_text("BUSY")
        try:
            yield
        finally:
            release.touch()

    def clear(self):
        """Leave one empty cell. The kernel keeps its variables."""
        self.page.evaluate(_CLEAR)

    def value(self, expression):
        """What a Python expression gives in the kernel, through JSON."""
        return json.loads(self.page.evaluate(_EVALUATE, expression))

    def restart_kernel(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        self._wait_for_kernel()

    def check(self):
        """No request has left the origin, and the viewer's script has thrown nothing."""
        strays, errors = self.strays[:], [error for error in self.errors if "blob:" in error]
        self.strays.clear()
        self.errors.clear()
        assert (strays, errors) == ([], [])

    def _wait_for_kernel(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.status === 'idle'")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def _raise_errors(self):
        cells = self.page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")
        outputs = [output for cell in cells for output in cell.get("outputs", ())]
        errors = [(output["ename"], output["evalue"]) for output in outputs if "ename" in output]
        assert not errors


@contextmanager
def open_notebook(lab, browser, source=None, size=(1280, 1000)):
    """A copy of the notebook file `source`, or else an empty one, in a fresh browser profile."""
    name = f"{secrets.token_hex(4)}.ipynb"
    if source:
        shutil.copy(source, lab.root / name)
    else:
        kernel = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(nbformat.v4.new_notebook(metadata={"kernelspec": kernel}), lab.root / name)
    context = browser.new_context(viewport={"width": size[0], "height": size[1]})
    try:
        yield Notebook(lab, context, name)
    finally:
        context.close()
        lab.stop_kernel(name)


def sharp(viewer):
    """Wait until a `.pa-viewer` is at rest, with all its tiles and layers."""
    expect(viewer.locator(".pa-stage")).to_have_attribute("aria-busy", "false")
    expect(viewer.locator(".pa-legend")).to_have_attribute("aria-busy", "false")
    return viewer


def press(viewer, button):
    viewer.get_by_role("button", name=button).first.click()


def zoom_to(viewer, magnification):
    """Press an objective's button, and wait for the readout to agree."""
    viewer.get_by_role("button", name=f"{magnification}×", exact=True).click()
    expect(viewer.get_by_label("Magnification", exact=True)).to_have_text(f"{magnification}×")


def pixels(locator):
    """What the screen shows of an element, as int [height, width, 3]."""
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)


_START_CELL = """(source) => {
  const { content, model } = jupyterapp.shell.currentWidget;
  const last = model.sharedModel.cells.at(-1);
  if (last && !last.source) last.setSource(source);
  else model.sharedModel.addCell({ cell_type: "code", source });
  content.activeCellIndex = model.cells.length - 1;
  content.deselectAll();
  window.running = jupyterapp.commands.execute("notebook:run-cell");
}"""
_CLEAR = """() => {
  const { sharedModel } = jupyterapp.shell.currentWidget.model;
  sharedModel.addCell({ cell_type: "code", source: "" });
  sharedModel.deleteCellRange(0, sharedModel.cells.length - 1);
}"""
_EVALUATE = """async (expression) => {
  const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
  const code = `print(__import__("json").dumps(${expression}))`;
  const future = kernel.requestExecute({ code, store_history: false });
  let printed = "";
  future.onIOPub = ({ content }) => (printed += content.name === "stdout" ? content.text : "");
  const { content } = await future.done;
  if (content.status !== "ok") throw new Error(`${content.ename}: ${content.evalue}`);
  return printed;
}"""

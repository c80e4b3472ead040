"""Where a reader corrects what Whisper heard, and sees which findings their words label."""

import io
import shutil
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

import ipywidgets
import numpy as np
from scipy.io import wavfile
from tqdm.auto import tqdm

from pathattn_lib.errors import InputError
from pathattn_lib.readings.audio import RATE, decode_audio
from pathattn_lib.readings.reading import Reading, Utterance
from pathattn_lib.readings.recording import SUFFIX, read_recording, save_reading
from pathattn_lib.readings.transcribe import transcribe
from pathattn_lib.reports.findings import TITLES
from pathattn_lib.reports.spoken import label_speech
from pathattn_lib.storage import atomic, whole_files

ROWS = 12
CLIP_MARGIN_S = 0.3


class TranscriptEditor(ipywidgets.VBox):
    """Listen to and correct the utterances of a recording, or of all those in a folder.

    With a Whisper `model`, recordings that have a voice and no transcript are transcribed first,
    on this machine. Each correction is saved at once, and the file as it was before this editor
    changed it is kept beside it as `*.bak`.

    >>> TranscriptEditor(cohort.folder / "readings", model="openai/whisper-base")
    """

    def __init__(self, path: str | Path, model: str | Path | None = None) -> None:
        path = Path(path).expanduser()
        self.paths = whole_files(path, SUFFIX) if path.is_dir() else [path]
        if not self.paths:
            raise InputError(f"There is no recording (*{SUFFIX}) in {path}. Record one first.")
        self._backed_up: set[Path] = set()
        self._message = ipywidgets.Label()
        if not path.is_dir():
            read_recording(path)  # among many a bad file is only noted; alone, it is refused
        self._lines: list[Utterance] = []  # with blank ones, and in the order on screen
        problems = _transcribe_new(self.paths, model) if model else []

        names = [(each.name.removesuffix(SUFFIX), each) for each in self.paths]
        menu = ipywidgets.Dropdown(options=names, layout={"width": "32em"})
        self._page = ipywidgets.Dropdown(layout={"width": "auto"})
        self._more = ipywidgets.Button(description="Add an utterance", layout={"width": "auto"})
        self._player = ipywidgets.Box()
        self._rows = [_Row(self._corrected, self._play) for _ in range(ROWS)]
        notes = map(ipywidgets.Label, problems)
        top = ipywidgets.HBox([menu, self._page, self._more])
        super().__init__([top, *self._rows, self._player, self._message, *notes])

        self._choose(self.paths[0])
        menu.observe(lambda change: self._choose(change["new"]), "value")
        self._page.observe(lambda _: self._fill_rows(), "index")
        self._more.on_click(lambda _: self._add())

    def __repr__(self) -> str:
        return f"TranscriptEditor of {len(self.paths)} recordings"

    def _open(self, path: Path) -> None:
        self.path, self.reading = path, read_recording(path)
        self._stored = path.read_bytes()
        self._lines = list(self.reading.utterances)
        self._sound: np.ndarray | None = None

    def _choose(self, path: Path) -> None:
        try:
            self._open(path)
        except InputError as error:
            self._lines, self._message.value, self._more.disabled = [], str(error), True
        else:
            self._message.value, self._more.disabled = _advice(self.reading), False
        self._turn_to(0)

    def _turn_to(self, line: int) -> None:
        pages = max(1, -(-len(self._lines) // ROWS))
        self._page.options = [f"Page {page} of {pages}" for page in range(1, pages + 1)]
        self._page.index = line // ROWS
        self._page.layout.display = None if pages > 1 else "none"
        self._fill_rows()

    def _fill_rows(self) -> None:
        for line, row in enumerate(self._rows, start=(self._page.index or 0) * ROWS):
            said = self._lines[line] if line < len(self._lines) else None
            row.show(line, said, audible=said is not None and _has_voice(self.reading))

    def _add(self) -> None:
        start_s = max((said.end_s for said in self._lines), default=0.0)
        self._lines.append(Utterance(start_s, start_s + 2, ""))
        self._turn_to(len(self._lines) - 1)

    def _corrected(self, line: int, start_s: float, end_s: float, text: str) -> None:
        try:
            if start_s > self.reading.duration_s:
                raise InputError(f"The recording ends at {self.reading.duration_s:.1f} s.")
            self._lines[line] = Utterance(start_s, end_s, text.strip())
            self._save()
            self._message.value = "Saved."
        except (InputError, OSError) as error:
            self._message.value = f"Not saved. {error}"

    def _save(self) -> None:
        if self.path.read_bytes() != self._stored:
            raise InputError("The file was changed elsewhere. Run the cell again to see it.")
        if self.path not in self._backed_up:
            with atomic(_next_backup(self.path)) as scratch:
                shutil.copyfile(self.path, scratch)
            self._backed_up.add(self.path)
        spoken = tuple(said for said in self._lines if said.text)
        self.reading = replace(self.reading, utterances=spoken)
        self._stored = save_reading(self.reading, self.path, overwrite=True).read_bytes()

    def _play(self, start_s: float, end_s: float) -> None:
        assert self.reading.audio is not None
        try:
            if self._sound is None:
                self._sound = decode_audio(self.reading.audio)
        except InputError as error:
            self._message.value = str(error)
            return
        span_s = np.array([start_s - CLIP_MARGIN_S, end_s + CLIP_MARGIN_S])
        first, last = ((span_s - self.reading.audio_offset_s) * RATE).clip(min=0).astype(int)
        clip = io.BytesIO()
        wavfile.write(clip, RATE, self._sound[first:last])
        for previous in self._player.children:
            previous.close()
        self._player.children = [ipywidgets.Audio(value=clip.getvalue(), format="wav", loop=False)]


class _Row(ipywidgets.HBox):
    """One utterance. Rows are reused from page to page, so a long reading costs no more."""

    def __init__(
        self,
        on_change: Callable[[int, float, float, str], None],
        on_play: Callable[[float, float], None],
    ) -> None:
        self._line: int | None = None
        self._on_change = on_change
        narrow = {"width": "5.5em", "flex": "none"}
        self.play = ipywidgets.Button(icon="play", tooltip="Listen", layout={"width": "3em"})
        self.start = ipywidgets.FloatText(step=0.1, tooltip="Start, in seconds", layout=narrow)
        self.end = ipywidgets.FloatText(step=0.1, tooltip="End, in seconds", layout=narrow)
        self.text = ipywidgets.Text(
            placeholder="Nothing said", continuous_update=False, layout={"flex": "1"}
        )
        self.labels = ipywidgets.Label(layout={"width": "30%"})
        super().__init__([self.play, self.start, self.end, self.text, self.labels])
        self.play.on_click(lambda _: on_play(self.start.value, self.end.value))
        for field in (self.start, self.end, self.text):
            field.observe(self._changed, "value")

    def show(self, line: int, said: Utterance | None, audible: bool) -> None:
        self._line = None  # filling the fields is no correction
        self.layout.display = None if said else "none"
        if said:
            self.start.value, self.end.value, self.text.value = said.start_s, said.end_s, said.text
            self.play.disabled = not audible
            self._changed(None)
            self._line = line

    def _changed(self, _: object) -> None:
        beliefs = label_speech(self.text.value).items()
        names = [TITLES[name] + ("" if p == 1 else f" ({p:.0%})") for name, p in beliefs if p]
        self.labels.value = "→ " + (", ".join(names) or "no finding")
        if self._line is not None:
            self._on_change(self._line, self.start.value, self.end.value, self.text.value)


def _has_voice(reading: Reading) -> bool:
    return reading.audio is not None and reading.audio.is_file()


def _advice(reading: Reading) -> str:
    if reading.utterances:
        return "Correct a line and press Enter. Empty a line to remove it."
    if _has_voice(reading):
        return "This recording has no transcript. Pass a Whisper model as model=, or type one."
    return "This recording has no voice."


def _next_backup(path: Path) -> Path:
    backups = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
    return next(backup for backup in backups if not backup.exists())


def _transcribe_new(paths: list[Path], model: str | Path) -> list[str]:
    """Transcribe what nobody has yet, saving each. Returns why any audio could not be heard."""
    problems = []
    for path in tqdm(paths, "Recordings", leave=False, delay=2):
        try:
            reading, before = read_recording(path), path.read_bytes()
            corrected = not _next_backup(path).name.endswith(".1.bak")
            if reading.utterances or corrected or not (reading.audio and _has_voice(reading)):
                continue
            decode_audio(reading.audio)  # so that bad audio is told apart from a bad model
        except InputError as error:
            problems.append(str(error))
            continue
        spoken = transcribe(reading.audio, model, reading.audio_offset_s)
        if path.read_bytes() == before:  # or another editor was first, and may hold corrections
            save_reading(replace(reading, utterances=spoken), path, overwrite=True)
    return problems

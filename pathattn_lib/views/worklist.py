"""Steps one reader through a set of slides. The recordings on disk are its only memory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import ipywidgets

from pathattn_lib.cohorts import layout
from pathattn_lib.cohorts.cohort import Cohort, open_cohort
from pathattn_lib.cohorts.gather import Gathering
from pathattn_lib.errors import InputError
from pathattn_lib.readings.recording import SUFFIX, read_recording
from pathattn_lib.slides.slide import Slide, open_slide
from pathattn_lib.storage import data_folder, whole_files
from pathattn_lib.views.practice_cache import cached_cohort
from pathattn_lib.views.viewer import Viewer


class Worklist(ipywidgets.VBox):
    """Record `reader` on each slide of a cohort or a folder, into its `readings/` folder.

    It opens where that reader stopped, and shows no report, mask or other reader's map. `split`
    keeps one split of a cohort. `mpp` is for a folder of slides that state no resolution.
    A practice cohort may be deleted, so its recordings go to `recordings/` in the data folder.

    >>> Worklist("my cohort", reader="R01", expertise="specialist")
    """

    def __init__(
        self,
        source: Cohort | str | Path,
        *,
        reader: str,
        expertise: str = "",
        split: str | None = None,
        mpp: float | None = None,
        height: int = 620,
    ) -> None:
        root, self._slides, self._note = _slides_of(source, split, mpp)
        if not self._slides:
            raise InputError(f"There are no slides to read in {root}. Check the path and split.")
        cached = cached_cohort(root)
        self.folder = data_folder() / "recordings" / cached.name if cached else root / "readings"
        self.reader, self.expertise = reader, expertise
        self.done = _already_read(self.folder, reader) & set(self._slides)
        self.viewer: Viewer | None = None
        self.slide_id = first = next(iter(self._slides))
        self._height = height

        self._menu = ipywidgets.Dropdown(layout={"width": "22em"})
        self._next = ipywidgets.Button(description="Next unread slide", layout={"width": "auto"})
        self._bar = ipywidgets.IntProgress(max=len(self._slides), layout={"width": "10em"})
        self._progress = ipywidgets.Label()
        self._controls = ipywidgets.HBox([self._menu, self._next, self._bar, self._progress])
        super().__init__()

        read = [name for name in self._slides if name in self.done]
        self._open((self._unread_after(read[-1]) or read[-1]) if read else first)
        self._menu.observe(self._picked, "value")
        self._next.on_click(lambda _: self._open(self._unread_after(self.slide_id) or first))

    def __repr__(self) -> str:
        return f"Worklist for {self.reader}: {len(self.done)} of {len(self._slides)} slides read"

    def _unread_after(self, slide_id: str) -> str | None:
        """The next unread slide, going round to those that were skipped."""
        names = list(self._slides)
        at = names.index(slide_id) + 1
        return next((name for name in names[at:] + names[:at] if name not in self.done), None)

    def _picked(self, change: dict[str, str]) -> None:
        if not self._relabelling:
            self._open(change["new"])

    def _open(self, slide_id: str) -> None:
        if self.viewer and self.viewer.recording:  # clicked before the controls were disabled
            return self._refresh()
        if self.viewer:
            self.viewer.close()
        self.slide_id = slide_id
        try:
            self.viewer = Viewer(self._slides[slide_id](), height=self._height, note=self._note)
        except InputError as error:  # one broken slide must not end the session
            self.viewer = None
            self.children = (self._controls, ipywidgets.Label(str(error)))
        else:
            self.viewer.record(
                self.folder,
                reader=self.reader,
                expertise=self.expertise,
                slide_id=slide_id,
                on_saved=lambda reading, _: self._saved(reading.slide),
            )
            self.viewer.observe(lambda _: self._refresh(), "recording")
            self.children = (self._controls, self.viewer)
        self._refresh()

    def _saved(self, slide_id: str) -> None:
        self.done.add(slide_id)
        self._refresh()

    def _refresh(self) -> None:
        options = [(f"✓ {name}" if name in self.done else name, name) for name in self._slides]
        self._relabelling = True  # new options reset the menu's value, which is no choice
        with self._menu.hold_sync():
            self._menu.options, self._menu.value = options, self.slide_id
        self._relabelling = False
        self._menu.disabled = bool(self.viewer and self.viewer.recording)
        upcoming = self._unread_after(self.slide_id)
        self._next.disabled = self._menu.disabled or upcoming in (None, self.slide_id)
        self._next.button_style = "primary" if upcoming and self.slide_id in self.done else ""
        self._bar.value = len(self.done)
        self._progress.value = f"{len(self.done)} of {len(self._slides)} read" + (
            "" if upcoming else ". Finished, thank you."
        )


def _slides_of(
    source: Cohort | str | Path, split: str | None, mpp: float | None
) -> tuple[Path, dict[str, Callable[[], Slide]], str]:
    """The folder, a way to open each slide by its id, and the note to show with them."""
    if not isinstance(source, Cohort):
        folder = Path(source).expanduser().resolve()
        if not (folder / layout.CASES).is_file():
            if split:
                raise InputError(f"{folder} is no cohort, so it has no splits. Leave split= out.")
            found = Gathering(folder, None, None).cases.items()
            return folder, {name: partial(open_slide, row["slide"], mpp) for name, row in found}, ""
        source = open_cohort(folder)
    if mpp:
        raise InputError("A cohort's resolutions are in its mpp column. Leave mpp= out.")
    cases = source.split(split) if split else source.cases
    slides = {case.slide_id: case.slide for case in cases if case.slide_path}
    return source.folder, dict(slides), source.note


def _already_read(folder: Path, reader: str) -> set[str]:
    readings = map(read_recording, whole_files(folder, SUFFIX))
    name = reader.strip().casefold()
    return {reading.slide for reading in readings if reading.reader.strip().casefold() == name}

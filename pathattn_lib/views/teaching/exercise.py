"""The trainee's page: read blind, answer, get feedback, watch an expert, and try again."""

import io
from pathlib import Path

import ipywidgets as widgets
import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from pathattn_lib.errors import InputError, PathattnError
from pathattn_lib.readings.recording import SUFFIX
from pathattn_lib.views.layers import reader_title
from pathattn_lib.views.teaching import attempts
from pathattn_lib.views.teaching.answers import CHOICES, QUESTIONS
from pathattn_lib.views.teaching.feedback import Feedback, paragraph
from pathattn_lib.views.teaching.lesson import Lesson, open_lesson
from pathattn_lib.views.teaching.missed import Region
from pathattn_lib.views.viewer import Viewer, link_viewers

PROMPT = "Nothing is recorded yet. Press Record under the slide, read it, and press Stop."
_DPI = 90
_CLOSE_OPACITY = 0.15  # at a missed region, the tissue matters more than the map


class Exercise(widgets.VBox):
    """A lesson for one trainee. Nothing of the experts or the key reaches the page until Submit.

    `feedback` is that on the attempt just submitted, or None. A recording that was saved but
    never submitted is picked up again.

    >>> Exercise(open_lesson("lessons/one"), trainee="Ada")
    """

    children: tuple[widgets.Widget, ...]

    def __init__(self, lesson: Lesson | str | Path, trainee: str) -> None:
        if not trainee.strip():
            raise InputError("Attempts are kept by name. Pass a name or a code as trainee=.")
        super().__init__()
        self.lesson = lesson if isinstance(lesson, Lesson) else open_lesson(lesson)
        self.trainee = trainee.strip()
        self.feedback: Feedback | None = None
        self._recording: Path | None = None
        simulated = any(expert.simulated for expert in self.lesson.experts)
        self._badge = "Practice lesson, with simulated experts" if simulated else ""
        self.read()

    def __repr__(self) -> str:
        return f"Exercise {self.lesson.title!r}. Run the notebook to record your reading."

    def read(self) -> None:
        """Show the bare slide, the recorder and an empty form."""
        lesson, folder = self.lesson, self.lesson.trainee_folder(self.trainee)
        self.feedback, self._recording = None, _unsubmitted(folder)
        self._viewer = Viewer(lesson.slide, note=self._badge).record(
            folder, reader=self.trainee, expertise="trainee", on_saved=self._saved
        )
        self._viewer.observe(lambda _: self._prompt(), "recording")
        self._menus = {
            finding: widgets.Dropdown(
                options=[("not sure", ""), *((word, word) for word in CHOICES[finding])],
                description=name,
                style={"description_width": "170px"},
            )
            for finding, name in QUESTIONS.items()
        }
        self._status = widgets.HTML()
        self._submit = widgets.Button(description="Submit", button_style="primary")
        self._submit.on_click(lambda _: self._try_to_submit())
        self._prompt()
        self._show(
            _heading("1. Read the slide"),
            self._viewer,
            _heading("2. Enter your findings"),
            _wrapping(*self._menus.values()),
            _row(self._submit, self._status),
        )

    def _saved(self, _: object, path: Path) -> None:
        self._recording = path
        self._prompt()

    def _prompt(self) -> None:
        self._submit.disabled = self._recording is None or self._viewer.recording
        if self._viewer.recording:
            text = "Press Stop when you have finished reading."
        elif self._recording:
            text = "Your reading is saved. If you record again, the newer one is submitted."
        else:
            text = PROMPT
        self._status.value = paragraph(text)

    def _try_to_submit(self) -> None:
        if self._submit.disabled or self._recording is None:  # the second of a double click
            return
        self._submit.disabled = True
        self._status.value = paragraph("Comparing your reading with the experts'…")
        answers = {finding: menu.value for finding, menu in self._menus.items()}
        try:
            self.feedback = self.lesson.submit(self._recording, answers)
        except (PathattnError, OSError) as error:  # raised, it would reach only Jupyter's log
            self._submit.disabled = False
            self._status.value = paragraph(str(error))
        else:
            self._review(self.feedback)

    def _review(self, feedback: Feedback) -> None:
        slide, compared = self.lesson.slide, feedback.comparison
        yours = Viewer(slide, height=380, note="You").add_heatmap(compared.your_map, "You")
        experts = "The simulated experts" if self._badge else "The experts"
        theirs = Viewer(slide, height=380, note=experts).add_heatmap(compared.experts_map, experts)

        def fly_to(region: Region) -> None:
            yours.opacity = theirs.opacity = _CLOSE_OPACITY
            theirs.fly_to(region.x, region.y, region.magnification)

        regions = []
        for number, region in enumerate(compared.missed, start=1):
            button = widgets.Button(description=f"Fly to region {number}")
            button.on_click(lambda _, region=region: fly_to(region))
            regions.append(_row(button, widgets.HTML(paragraph(feedback.describe(region)))))
        again = widgets.Button(description="Try again", button_style="primary")
        again.on_click(lambda _: self.read())
        self._show(
            _heading("Your findings"),
            widgets.HTML(feedback.findings_html()),
            _heading("Where you looked, and where the experts did"),
            link_viewers(yours, theirs),
            widgets.HTML(paragraph(feedback.missed_summary())),
            *regions,
            _heading("How you read"),
            _wrapping(
                widgets.HTML(feedback.measures_html()), _image(feedback.plot_magnification())
            ),
            _heading("Watch an expert"),
            *self._player(),
            _heading("Your progress"),
            _image(feedback.plot_progress(self.lesson.attempts(self.trainee))),
            again,
        )

    def _player(self) -> list[widgets.Widget]:
        experts = self.lesson.experts
        viewer = Viewer(self.lesson.slide, height=440, note=self._badge).replay(experts[0])
        options = [(reader_title(expert), number) for number, expert in enumerate(experts)]
        menu = widgets.Dropdown(options=options, description="Expert", layout={"width": "440px"})
        menu.observe(lambda change: viewer.replay(experts[change.new]), "value")
        return [menu, viewer] if len(experts) > 1 else [viewer]

    def _show(self, *parts: widgets.Widget) -> None:
        title = (
            f'<div style="font-size:1.35em;font-weight:600">{paragraph(self.lesson.title)}</div>'
        )
        head = widgets.HTML(title + paragraph(self.lesson.note))
        before = self.children
        self.children = (head, *parts)
        for part in before:
            _close(part)


def _unsubmitted(folder: Path) -> Path | None:
    """The newest recording, unless an attempt has been submitted from it or since."""
    files = [*folder.glob(f"*{SUFFIX}"), *folder.glob(f"*{attempts.SUFFIX}")]
    newest = max(files, key=lambda path: (path.stat().st_mtime_ns, path.name), default=None)
    if newest is None or newest.with_name(newest.name.replace(SUFFIX, attempts.SUFFIX)).exists():
        return None
    return newest


def _heading(text: str) -> widgets.HTML:
    return widgets.HTML(f'<h3 style="margin:12px 0 0;font-size:1.1em">{text}</h3>')


def _row(button: widgets.Button, text: widgets.HTML) -> widgets.HBox:
    button.layout.flex = "none"
    return widgets.HBox([button, text], layout={"align_items": "center", "grid_gap": "8px"})


def _wrapping(*parts: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(parts, layout={"flex_flow": "row wrap", "align_items": "flex-start"})


def _image(figure: Figure) -> widgets.Image:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=2 * _DPI)
    plt.close(figure)
    layout = {"width": f"{figure.get_figwidth() * _DPI:.0f}px", "max_width": "99%"}
    return widgets.Image(value=png.getvalue(), layout=layout)


def _close(widget: widgets.Widget) -> None:
    for child in getattr(widget, "children", ()):
        _close(child)
    widget.close()

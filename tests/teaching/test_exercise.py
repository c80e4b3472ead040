"""The page's state in the kernel. The browser tests walk through it as a trainee."""

import ipywidgets as widgets

import pathattn_lib as pa
from pathattn_lib.views.teaching.exercise import PROMPT


def parts(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from parts(child)


def sent(exercise):
    return str([part.get_state() for part in parts(exercise)])


def button(exercise, label):
    buttons = (part for part in parts(exercise) if isinstance(part, widgets.Button))
    return next(each for each in buttons if each.description == label)


def test_with_nothing_recorded_it_prompts_and_gives_nothing_away(lesson):
    exercise = pa.Exercise(lesson, trainee="Ada")
    button(exercise, "Submit").click()
    assert PROMPT in sent(exercise) and exercise.feedback is None
    assert "A secret" not in sent(exercise) and "second" not in sent(exercise)
    assert not lesson.attempts_folder.exists()


def test_a_recording_outlives_the_kernel_and_is_submitted_once(lesson, reading):
    for name, place in (("older", 200), ("newer", 800)):
        path = lesson.trainee_folder("Ada") / f"{place}-{name}.reading.json"
        pa.save_reading(reading("Ada", (place, 400, 20, 2)), path)
    exercise = pa.Exercise(lesson.folder, trainee="ada")
    submit = button(exercise, "Submit")
    submit.click()
    submit.click()
    assert "A secret" in sent(exercise)
    assert lesson.attempts("Ada")["close_looks"].tolist() == [0.625]

    button(exercise, "Try again").click()
    assert PROMPT in sent(exercise) and "A secret" not in sent(exercise)

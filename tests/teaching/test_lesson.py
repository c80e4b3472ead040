import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pathattn_lib as pa
from pathattn_lib.slides.pyramid import write_pyramid
from pathattn_lib.views.teaching.answers import checked_answers
from pathattn_lib.views.teaching.authoring import make_lessons


def edit(folder, **changes):
    """As in Notepad, which adds a byte-order mark."""
    path = folder / "lesson.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8-sig")


def hand_in(lesson, reading, name, **answers):
    path = lesson.folder.parent / f"{name}.reading.json"
    return lesson.submit(pa.save_reading(reading, path, overwrite=True), answers)


def test_a_teacher_needs_only_a_slide_and_a_folder_of_recordings(tmp_path, slide, experts):
    voice = tmp_path / "voice.webm"
    voice.write_bytes(b"sound")
    pa.save_reading(replace(experts[0], audio=voice), tmp_path / "mine" / "a.reading.json")
    pa.save_reading(replace(experts[1], slide="another"), tmp_path / "mine" / "b.reading.json")
    pa.make_lesson(tmp_path / "lesson", slide.path, tmp_path / "mine", key={"Gleason": (4, 3)})
    shutil.rmtree(tmp_path / "mine")

    lesson = pa.open_lesson(tmp_path / "lesson")
    (expert,) = lesson.experts
    assert expert.audio.read_bytes() == b"sound" and expert.utterances == experts[0].utterances
    assert lesson.key == {"gleason": "4+3"} and lesson.note == "" and "4+3" not in repr(lesson)


def test_simulated_experts_are_always_called_so(tmp_path, slide, experts):
    lesson = pa.make_lesson(tmp_path, slide, replace(experts[0], simulated=True))
    assert "simulated" in lesson.note and "no histology reference" in lesson.note


def test_keys_in_other_spellings():
    expected = {"gleason": "3+4", "perineural_invasion": "absent"}
    assert checked_answers({"gleason": "3 + 4 = 7", "Perineural invasion": "No"}) == expected
    assert checked_answers(pa.Findings((3, 4), False)) == expected
    for wrong in ({"gleason": 7}, {"gleason": "3+4=8"}, {"pni": True}, "3+4"):
        with pytest.raises(pa.InputError):
            checked_answers(wrong)


def test_making_it_again_overwrites_nothing_unasked(lesson, slide, experts):
    same = {"key": lesson.key, "explanation": lesson.explanation}
    hand_in(lesson, experts[0], "a", gleason="4+3")
    assert pa.make_lesson(lesson.folder, slide, experts, **same).id == lesson.id
    with pytest.raises(pa.InputError, match="another key and explanation.*update=True"):
        pa.make_lesson(lesson.folder, slide, experts, key={"gleason": "4+3"})
    with pytest.raises(pa.InputError, match="other readings"):
        pa.make_lesson(lesson.folder, slide, experts[0], update=True)
    with pytest.raises(pa.InputError, match="holds other files"):
        pa.make_lesson(lesson.folder.parent, slide, experts)

    assert lesson.class_table()["right"].tolist() == [0]
    corrected = pa.make_lesson(lesson.folder, slide, experts, key={"gleason": "4+3"}, update=True)
    assert corrected.class_table()["right"].tolist() == [1]


def test_experts_that_cannot_teach_are_refused(tmp_path, slide, experts):
    with pytest.raises(pa.InputError, match="no expert reading"):
        pa.make_lesson(tmp_path / "a", slide, tmp_path)
    with pytest.raises(pa.InputError, match="another"):
        pa.make_lesson(tmp_path / "a", slide, [experts[0], replace(experts[1], slide="another")])


def test_a_lesson_moves_with_its_slide_and_knows_a_wrong_one(tmp_path, slide, experts):
    (tmp_path / "course").mkdir()
    own = shutil.copy(slide.path, tmp_path / "course")
    pa.make_lesson(tmp_path / "course" / "one", own, experts)
    moved = (tmp_path / "course").rename(tmp_path / "elsewhere")
    assert pa.open_lesson(moved / "one").slide.size == slide.size

    write_pyramid(moved / slide.path.name, np.zeros((500, 1000, 3), np.uint8), slide.mpp)
    with pytest.raises(pa.InputError, match="not the scan"):
        pa.open_lesson(moved / "one")
    (moved / slide.path.name).unlink()
    with pytest.raises(pa.InputError, match="slide="):
        pa.open_lesson(moved / "one")
    assert pa.open_lesson(moved / "one", slide=slide.path).slide.size == slide.size


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2, "future": 1}, "version 2"),
        ({"key": {"gleason": "9"}}, r"lesson.json.*3\+4"),
        ({"titel": "x"}, "titel"),
        ({"experts": []}, "no experts"),
    ],
)
def test_a_file_that_was_edited_wrongly(lesson, change, message):
    edit(lesson.folder, **change)
    with pytest.raises(pa.InputError, match=message):
        pa.open_lesson(lesson.folder)


def test_the_class_table(lesson, experts, reading, tmp_path):
    assert lesson.class_table().empty
    hand_in(lesson, reading("Zoë", (500, 250, 2, 3)), "a")
    hand_in(lesson, replace(experts[0], reader="=1+1"), "b", gleason="3+4")
    hand_in(
        lesson, replace(experts[1], reader="zoë "), "c", gleason="3+4", perineural_invasion="yes"
    )
    with pytest.raises(pa.InputError, match="submitted already"):
        hand_in(lesson, replace(experts[1], reader="Zoë"), "c")
    shutil.copytree(lesson.trainee_folder("Zoë"), lesson.attempts_folder / "sent twice")
    (lesson.attempts_folder / "cut.attempt.json").write_text('{"version": 1, "les', "utf-8")

    with pytest.warns(UserWarning, match="cut.attempt.json"):
        table = pa.open_lesson(lesson.folder).class_table(csv=tmp_path / "class.csv")
    assert table[["attempt", "right", "close_looks"]].to_numpy().tolist() == [
        [1, 1, 1],
        [1, 0, 0],
        [2, 2, 1],
    ]
    assert pd.read_csv(tmp_path / "class.csv")["trainee"][0] == "'=1+1"
    assert len(lesson.attempts("ZOË")) == 2


def test_lessons_can_share_a_folder_of_attempts(lesson, slide, experts, tmp_path):
    pa.make_lesson(tmp_path / "two", slide, experts[0])
    folders = lesson.folder, tmp_path / "two"
    one, two = (pa.open_lesson(folder, attempts=tmp_path / "mine") for folder in folders)
    hand_in(one, experts[0], "a")
    assert (len(one.class_table()), len(two.class_table()), len(lesson.class_table())) == (1, 0, 0)


def test_lessons_from_pat_scanpaths(tmp_path, slide, reading, capsys):
    path = {"X": [40, 16], "Y": [64, 32], "M": [2, 20]}
    entries = [
        path | {"name": "TCGA-AB-1234.jpg", "subject": 1, "expertise": "specialist"},
        path | {"name": "TCGA-AB-1234.jpg", "subject": 2, "expertise": "resident"},
        path | {"name": "TCGA-ZZ-0000.jpg", "subject": 1, "expertise": "specialist"},
    ]
    (log := tmp_path / "pat.json").write_text(json.dumps(entries), encoding="utf-8")
    (slides := tmp_path / "slides").mkdir()
    shutil.copy(slide.path, slides)
    (slides / "half-copied.svs").write_bytes(b"II")

    (lesson,) = make_lessons(tmp_path / "lessons", log, slides, expertise="Specialist")
    assert "half-copied.svs" in capsys.readouterr().out
    assert [expert.reader for expert in lesson.experts] == ["1"] and not lesson.key
    feedback = lesson.feedback(reading("t", (500, 250, 2, 1)))
    (region,) = feedback.comparison.missed
    assert (region.x, region.y) == pytest.approx((250, 100), abs=5)
    assert "no key" in feedback.findings_html()

    edit(lesson.folder, key={"gleason": "4+4"})
    (again,) = make_lessons(tmp_path / "lessons", log, slides, expertise="specialist")
    assert again.key == {"gleason": "4+4"}
    with pytest.raises(pa.InputError, match="resident"):
        make_lessons(tmp_path / "lessons", log, slides, expertise="professor")

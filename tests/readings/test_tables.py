import ast
import re

import numpy as np
import pandas as pd
import pytest

import pathattn_lib as pa
from tests.readings.viewings import blank_slide, events, jumps, qupath_text, written

SLIDE = blank_slide()
VIEWS = jumps()
T, X, Y, W, H, M = (VIEWS[column] for column in VIEWS)
NINE = pd.Timestamp("2024-03-01 09:00") + pd.to_timedelta(T, "s").dt.round("ms")
PLACE = {"x": X, "y": Y, "mag": M}


def load(tmp_path, content, slide=SLIDE, **options):
    table = pd.DataFrame(content) if isinstance(content, dict) else content
    return pa.load_reading(written(tmp_path / "lög file.csv", table), slide, **options)


def assert_views(reading, expected=VIEWS):
    np.testing.assert_allclose(reading.viewports, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("modern", "separator"), [(True, "\t"), (False, "\t"), (False, ","), (False, ";")]
)
def test_qupath_corners_and_milliseconds_become_centres_and_seconds(tmp_path, modern, separator):
    assert_views(load(tmp_path, qupath_text(events(VIEWS), modern, separator)), events(VIEWS))


def test_qupath_positions_shift_by_the_bounds_offset(tmp_path):
    reading = load(tmp_path, qupath_text(VIEWS), blank_slide(offset=(700, 2000)))
    assert_views(reading, VIEWS.assign(x=X + 700, y=Y + 2000))


def test_a_rotated_qupath_view_keeps_its_centre_and_magnification(tmp_path):
    header = "Timestamp,X,Y,Width,Height,Canvas width,Canvas height,Downsample factor,Rotation\n"
    text = (header + "0,1000,2000,1200,1600,800,600,2.0,1.5708\n").replace(",", "\t")
    assert_views(load(tmp_path, text), [[0, 1600, 2800, 1600, 1200, 10]])


@pytest.mark.parametrize("header_on_its_own_line", [True, False])
def test_qupaths_export_without_line_breaks_points_to_the_saved_file(
    tmp_path, header_on_its_own_line
):
    header, *rows = qupath_text(events(VIEWS)).splitlines()
    with pytest.raises(pa.InputError, match="recordings/<name>.tsv"):
        load(tmp_path, header + "\n" * header_on_its_own_line + "".join(rows))


@pytest.mark.parametrize(
    "table",
    [
        dict(VIEWS),
        {"Time (ms)": T * 1000, "Center X": X, "Center Y": Y, "Zoom": M.map("{:g}x".format)},
        {"time": T, "x": X, "y": Y, "zoom": M},
        {"time": T, **PLACE, "width": 1912, "height": 930},
        {"time": T * 1000, "x": X, "y": Y, "downsample": 20 / M},
        {"timestamp": T + 1.7e9, **PLACE},
        {"timestamp": T * 1000 + 1.7e12, **PLACE},
        {"time": NINE, **PLACE},
        {"time": NINE.dt.strftime("%d.%m.%Y %H:%M:%S,%f"), **PLACE},
        {"time": NINE.dt.strftime("%m/%d/%y %I:%M:%S.%f %p"), **PLACE},
        {"time": NINE.dt.strftime("%d %b %Y %H:%M:%S.%f"), **PLACE},
        {"time": NINE.dt.strftime("00:%M:%S.%f"), **PLACE},
        {"time": (NINE + pd.Timedelta("14:59:55")).dt.strftime("%H:%M:%S.%f"), **PLACE},
        {"t": T, "x (µm)": X / 2, "y (µm)": Y / 2, "µm/px": 10 / M},
        {"seconds": T, "x_mm": X / 2000, "y_mm": Y / 2000, "objective": M},
        {"time_s": T, "left": X - W / 2, "top": Y - H / 2, "width": W, "height": H},
    ],
    ids=lambda table: f"{','.join(table)} {next(iter(table.values()))[1]}",
)
def test_a_table_reads_the_same_in_any_stated_or_evident_unit(tmp_path, table):
    assert_views(load(tmp_path, table))


def test_a_table_from_a_european_excel_reads_the_same(tmp_path):
    text = "Lesung;;;;;\r\n\r\n" + VIEWS.to_csv(sep=";", decimal=",", index=False) + ";;;;;\r\n"
    assert_views(load(tmp_path, "\ufeff" + text))
    pd.DataFrame({"Time": NINE, **PLACE}).to_excel(tmp_path / "log.xlsx", index=False, startrow=2)
    assert_views(pa.load_reading(tmp_path / "log.xlsx", SLIDE))


@pytest.mark.parametrize(
    "order",
    [VIEWS[::-1], VIEWS.sample(frac=1, random_state=0), VIEWS.sort_values("y", kind="stable")],
)
def test_rows_are_put_in_order_of_time(tmp_path, order):
    assert_views(load(tmp_path, order))


@pytest.mark.parametrize(
    ("table", "message", "columns"),
    [
        ({"t": T, "x": X, "y": Y, "zoom": M / 20}, "different things", {"scale": "zoom"}),
        ({"t": T, "x": X, "y": Y, "zoom": 20 / M}, "different things", {"downsample": "zoom"}),
        (
            {"t": T, "x": X - W / 2, "y": Y - H / 2, "width": W, "height": H, "mag": M},
            "centre or its corner",
            {"left": "x", "top": "y"},
        ),
        ({"Zeit": T * 1000, **PLACE}, "no column 'time_s'.*Zeit", {"time_ms": "Zeit"}),
    ],
)
def test_an_unclear_column_is_refused_until_it_is_explained(tmp_path, table, message, columns):
    with pytest.raises(pa.InputError, match=message):
        load(tmp_path, table)
    assert_views(load(tmp_path, table, columns=columns))


def test_the_columns_that_a_refusal_suggests_can_be_pasted(tmp_path):
    table = {"Elapsed": T * 200, "x": X, "y": Y, "Zoom level": M * 1.1}
    columns = {}
    for _ in range(2):
        with pytest.raises(pa.InputError) as refusal:
            load(tmp_path, table, columns=columns)
        columns |= ast.literal_eval(re.search("{.*?}", str(refusal.value))[0])
    assert columns == {"time_s": "Elapsed", "magnification": "Zoom level"}
    assert load(tmp_path, table, columns=columns).viewports.magnification.max() == pytest.approx(22)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"time": T * 200, **PLACE}, "time_s or time_ms"),
        ({"time": NINE.dt.strftime("%M:%S.%f"), **PLACE}, "row 2: the time '00:00"),
        ({"time": NINE.dt.strftime("%Y-%m-%d %H:%M"), **PLACE}, "too coarse"),
        (pd.concat([VIEWS, VIEWS]), "row 242: the time goes back"),
        (VIEWS.assign(time_s=T.mask(T == 5.25, 525)), "row 108: the time goes back"),
        (VIEWS.assign(x=X / 40_000, y=Y / 40_000), "fractions"),
        (VIEWS.assign(x=X * 4, y=Y * 4), "does not fit the slide case"),
        (VIEWS.assign(magnification=M / 100), "magnification of 0.1x"),
        (VIEWS.assign(magnification=M.mask(T == 1, 0)), "row 22: 'magnification'"),
        (VIEWS.assign(x=X.mask(T == 1)), "row 22: 'x' is empty"),
        (VIEWS.assign(reader=["ada"] + [""] * 239), "row 3: 'reader' is empty"),
        (VIEWS[:0], "no viewports"),
    ],
)
def test_a_faulty_table_is_refused_by_name(tmp_path, table, message):
    with pytest.raises(pa.InputError, match=f"lög file.csv.*{message}"):
        load(tmp_path, table)


def test_a_table_of_several_slides_and_readers_is_split(tmp_path):
    owners = [("case.svs", "007"), ("case.svs", "NA"), ("other.svs", "007")]
    table = pd.concat(VIEWS.assign(slide=slide, reader=reader) for slide, reader in owners)
    readings = pa.load_readings(written(tmp_path / "all.csv", table), SLIDE)
    assert [reading.reader for reading in readings] == ["007", "NA"]
    assert_views(readings[1])


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace(",", "\t"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "Exported,today\n" + text,
        lambda text: text.replace("\n9.0,", "\n\n,,,,,,\n9.0,"),
        lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
    ],
)
def test_a_long_log_reads_the_same_whether_or_not_it_was_edited(tmp_path, edit):
    views = jumps(hertz=250)
    reading = load(
        tmp_path, edit(views.assign(reader=" 007").to_csv(index=False, lineterminator="\n"))
    )
    assert_views(reading, views)
    assert reading.reader == "007"


@pytest.mark.parametrize("row", ["9.0,,1,1,1,1", "9.0,1,1,1,1", "9.0,inf,1,1,1,1", "9,1,1,1,1,1,1"])
def test_a_faulty_row_deep_in_a_long_log_is_named(tmp_path, row):
    lines = jumps(hertz=250).to_csv(index=False).splitlines()
    lines[2251] = row
    with pytest.raises(pa.InputError, match="row 2252"):
        load(tmp_path, "\n".join([*lines, ""]))


def test_a_separator_after_each_row_of_a_long_log_shifts_no_column(tmp_path):
    views = jumps(hertz=250)
    header, *rows = qupath_text(views).splitlines()
    assert_views(load(tmp_path, header + "\n" + "".join(f"{row}\t\n" for row in rows)), views)

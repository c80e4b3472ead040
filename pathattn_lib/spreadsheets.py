"""Tables as people save them: CSV, TSV or Excel, with titles, blank rows and decimal commas.

Cells stay text until `numbers` is asked, so that slide "007" and reader "NA" survive.
"""

import csv
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from pathattn_lib.errors import InputError
from pathattn_lib.storage import atomic

MAX_BYTES = 256 * 2**20
MAX_CELLS = 30_000_000
HEADER_WITHIN_ROWS = 50

Rows = list[tuple[str, ...]]  # the garbage collector skips tuples of text, which halves the time
Aliases = Mapping[str, Sequence[str]]

_ENCODINGS = ("utf-8", "utf-16le", "utf-16be", "cp1252")
_FORMULA = re.compile(r"'*[=+\-@]")
_NUMBER = {
    ".": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?(?:[eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][+-]?\d+)?"),
}
_DIGIT_GAP = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")

csv.field_size_limit(max(csv.field_size_limit(), 2**21))  # a cell may hold a whole report


def read_text(path: str | Path, max_bytes: int = MAX_BYTES) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252, with plain newlines."""
    path = Path(path)
    _check_file(path, max_bytes)
    if not (content := path.read_bytes()):
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or (text and decoded.original_encoding not in _ENCODINGS):
        raise InputError(f"{path} is damaged, or is not text. Save it again as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def folded(name: str) -> str:
    """A name to compare: in one case, and with accents as typed, which macOS stores apart."""
    return unicodedata.normalize("NFC", name).casefold()


def read_table(
    path: str | Path,
    columns: Aliases | None = None,
    required: Sequence[str] = (),
    *,
    quoted: bool = True,
) -> pd.DataFrame:
    """A table of strings, indexed by the row numbers that a spreadsheet shows.

    `columns` gives each column's other names, best first; case, spaces and punctuation do not
    count. Columns not listed keep their heading, and listed ones that the file lacks are absent.
    `attrs["headings"]` has the file's own spelling of each. With `quoted=False`, a quotation mark
    is ordinary text.

    >>> read_table("reports.xlsx", {"slide_id": ("slide",), "report": ()}, required=["report"])
    """
    path = Path(path)
    columns = dict.fromkeys(required, ()) | dict(columns or {})
    known = {_plain(name) for key, others in columns.items() for name in (key, *others)}
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        rows = _sheet_rows(path, known)
    elif path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx or .csv.")
    else:
        rows = _text_rows(path, known, quoted)
    if not any(map(any, rows)):
        raise InputError(f"{path} is empty. It needs a row of column names, then the data.")

    _, top = _find_header(rows, known)
    headings = [cell.strip() for cell in rows[top]]
    names = _column_names(path, headings, columns)
    if missing := [name for name in required if name not in names]:
        found = ", ".join(filter(None, headings))[:300]
        raise InputError(
            f"{path} has no column named {' or '.join(map(repr, missing))}; row {top + 1} has: "
            f"{found}. Add the column, or rename the one that holds it."
        )
    cells = _grid(path, rows, top)
    keep = (cells != "").any(axis=1) & (cells != np.array(headings, object)).any(axis=1)
    index = pd.Index(np.flatnonzero(keep) + top + 2, name="row")
    frame = pd.DataFrame(cells[keep], index=index, columns=names, dtype=object)
    unused = [n for n, h in zip(names, headings, strict=True) if not h and not frame[n].any()]
    frame = frame.drop(columns=unused)
    frame.attrs["headings"] = dict(zip(names, headings, strict=True))
    return frame


def numbers(
    frame: pd.DataFrame, column: str, path: str | Path, blank: float | None = None
) -> np.ndarray:
    """A column of `read_table` as floats. An empty cell is refused, unless `blank` fills it.

    "1,234" is read by the decimal mark that the table uses elsewhere, and refused without one.
    """
    filled = frame[column].to_numpy(dtype=object) != ""
    cells = frame[column][filled]
    if blank is None and not filled.all():
        row = frame.index[~filled][0]
        raise InputError(f"{path}, row {row}: '{column}' is empty. Fill it in, or delete the row.")

    texts = cells.tolist()
    marks = _decimal_marks(c for c in frame.head(200).to_numpy().ravel() if isinstance(c, str))
    values = None if marks == {","} else _floats(texts)
    if values is None or not np.isfinite(values).all():
        values = _written_numbers(cells, marks, path)
    result = np.full(len(frame), np.nan if blank is None else blank, dtype=float)
    result[filled] = values
    return result


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write a CSV that Excel opens as text, never as formulas, and `read_table` reads back."""
    safe = frame.map(_disarm).rename(columns=_disarm)
    with atomic(Path(path)) as scratch:
        safe.to_csv(scratch, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _disarm(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    is_number = re.fullmatch(r"[+-]\d+(\.\d+)?", text)
    return f"'{text}" if _FORMULA.match(text) and not is_number else text


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", folded(heading[:200]))


def _check_file(path: Path, max_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Check the path.")
    _check_size(path, path.stat().st_size, max_bytes, "bytes")


def _check_size(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(f"{path} holds more than the limit of {limit:,} {unit}. Split it.")


def _find_header(rows: Iterable[Sequence[str]], known: set[str]) -> tuple[tuple[int, int], int]:
    """The score and position of the row with most known headings, or else with most cells."""
    scores = [
        (len(known.intersection(map(_plain, row))), sum(bool(cell.strip()) for cell in row))
        for row in islice(rows, HEADER_WITHIN_ROWS)
    ] or [(0, 0)]
    best = max(scores, key=lambda score: (score[0], 0 if score[0] else score[1]))
    return best, scores.index(best)


def _text_rows(path: Path, known: set[str], quoted: bool) -> Rows:
    text = read_text(path)

    def records(part: str, separator: str, strict: bool) -> Iterator[list[str]]:
        return csv.reader(
            io.StringIO(part),
            delimiter=separator,
            skipinitialspace=True,
            strict=strict,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        )

    start = text[:65536]
    found = {mark: _find_header(records(start, mark, False), known) for mark in "\t;,|"}
    separator = max(found, key=lambda mark: found[mark][0])
    _check_size(path, text.count(separator) + text.count("\n"), MAX_CELLS, "cells")
    rows: Rows = []
    try:
        rows.extend(map(tuple, records(text, separator, True)))
    except csv.Error as error:
        raise InputError(
            f"{path}, row {len(rows) + 1}: a quoted cell is not closed properly ({error}). "
            "Copy the file again if it was cut short, or else correct the quotation marks."
        ) from error
    unfinished = text.rpartition("\n")[2].strip()
    if unfinished and len(rows[-1]) < len(rows[found[separator][1]]):
        raise InputError(
            f"{path} stops in the middle of row {len(rows)}, so it was probably cut short. "
            "Copy it again, or complete or delete that row."
        )
    return rows


def _sheet_rows(path: Path, known: set[str]) -> Rows:
    """The rows of the workbook's sheet whose header fits best."""
    import openpyxl

    def records(sheet: openpyxl.worksheet.worksheet.Worksheet) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # the stored ones are often wrong
        cells = 0
        for row in sheet.iter_rows(values_only=True):
            cells += len(row) + 1
            _check_size(path, cells, MAX_CELLS, "cells")
            yield ["" if value is None else str(value) for value in row]

    _check_file(path, MAX_BYTES)
    try:
        with path.open("rb") as file:
            unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            _check_size(path, unpacked, 2 * MAX_BYTES, "bytes when unpacked")
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
            best = max(sheets, key=lambda sheet: _find_header(records(sheet), known)[0])
            return list(map(tuple, records(best)))
    except InputError:
        raise
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # the archive
        *(SyntaxError, LookupError, TypeError, ValueError),  # the XML inside it
    ) as error:
        raise InputError(
            f"{path} is damaged, locked with a password, or not an Excel workbook ({error}). "
            "Save it again as .xlsx or .csv."
        ) from error


def _column_names(path: Path, headings: list[str], columns: Aliases) -> list[str]:
    names = [heading or f"column {place + 1}" for place, heading in enumerate(headings)]
    unclaimed = list(map(_plain, headings))
    for name, others in columns.items():
        match = next((key for key in map(_plain, (name, *others)) if key in unclaimed), None)
        for place in [place for place, key in enumerate(unclaimed) if key == match]:
            names[place], unclaimed[place] = name, ""
    if (repeated := pd.Index(names).duplicated()).any():
        name = names[int(repeated.argmax())]
        raise InputError(f"{path} has two columns named '{name}'. Rename or delete one.")
    return names


def _grid(path: Path, rows: Rows, top: int) -> np.ndarray:
    """The stripped cells below the header, as wide as the header."""
    width, body = len(rows[top]), rows[top + 1 :]
    _check_size(path, width * len(body), MAX_CELLS, "cells")
    for place, row in enumerate(body):
        if len(row) != width:
            if any(map(str.strip, row[width:])):
                raise InputError(
                    f"{path}, row {place + top + 2} has {len(row)} cells under {width} column "
                    "names. Name every column, and put text that holds a separator in quotes."
                )
            body[place] = (row + ("",) * width)[:width]
    cells = [
        cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell.strip()
        for row in body
        for cell in row
    ]
    return np.array(cells, dtype=object).reshape(len(body), width)


def _floats(texts: Iterable[str]) -> np.ndarray | None:
    try:
        return np.fromiter(map(float, texts), dtype=float)
    except ValueError:
        return None


def _decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell can only mean as a decimal mark."""
    fits = ([mark for mark in ".," if _NUMBER[mark].fullmatch(cell)] for cell in set(cells))
    return {marks[0] for marks in fits if len(marks) == 1}


def _written_numbers(cells: pd.Series, table_marks: set[str], path: str | Path) -> np.ndarray:
    """Numbers with a decimal comma or grouped digits."""
    codes, distinct = pd.factorize(cells)
    texts = [_DIGIT_GAP.sub("", cell.replace("\u2212", "-")) for cell in distinct]

    def refuse(position: int, advice: str) -> InputError:
        row = cells.index[np.argmax(codes == position)]
        return InputError(
            f"{path}, row {row}: '{cells.name}' is {distinct[position][:40]!r}, {advice}"
        )

    readings = {}
    for mark, group in (".,", ",."):
        readings[mark] = pd.to_numeric(
            np.array(
                [
                    text.replace(group, "").replace(mark, ".")
                    if _NUMBER[mark].fullmatch(text)
                    else ""
                    for text in texts
                ],
                dtype=object,
            ),
            errors="coerce",
        ).astype(float)
    unread = {mark: ~np.isfinite(values) for mark, values in readings.items()}
    if (neither := unread["."] & unread[","]).any():
        raise refuse(int(neither.argmax()), "which is not a number. Write digits only, no unit.")
    fitting = [mark for mark in readings if not unread[mark].any()]
    if not fitting:
        raise refuse(
            int(unread["."].argmax()), "but other rows have a decimal point. Use one mark."
        )
    if len(fitting) == 2 and (differ := readings["."] != readings[","]).any():
        if len(table_marks) != 1:
            advice = "which may be thousands or a decimal. Use a decimal point and no grouping."
            raise refuse(int(differ.argmax()), advice)
        fitting = list(table_marks)
    return readings[fitting[0]][codes]

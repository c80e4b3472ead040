"""Reports and official splits from a spreadsheet, HistGen's annotations or WSI-Bench's files."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from pathattn_lib.cohorts.layout import CASE_COLUMNS, SPLITS, read_json, split_named
from pathattn_lib.errors import InputError
from pathattn_lib.spreadsheets import numbers, read_table

MAX_JSON_BYTES = 512 * 2**20

Report = dict[str, Any]  # the cells of a row of cases.csv, with `report` and a slide or a patient

_COLUMNS = {
    "slide_id": (
        "slide",
        "slide name",
        "slide file",
        "filename",
        "file",
        "image id",
        "image",
        "id",
    ),
    "patient": (*CASE_COLUMNS["patient"], "case"),
    "report": ("report text", "pathology report", "text", "final diagnosis", "diagnosis"),
    "split": ("set", "subset", "partition"),
    "question": (),
    "mpp": CASE_COLUMNS["mpp"],
}
# WSI-Bench's conversation files mix tasks without naming them; only its reports have this frame.
_REPORT_FRAME = re.compile(r"^Microscopic observation|Based on these observations")


def read_reports(path: str | Path) -> list[Report]:
    """A file's reports. `split` is set where the file, or for WSI-Bench its name, states one."""
    path = Path(path)
    if path.suffix.lower() not in (".json", ".jsonl"):
        reports = _from_table(path)
    elif isinstance(stored := read_json(path, MAX_JSON_BYTES), dict):
        reports = list(_from_histgen(path, stored))
    elif isinstance(stored, list):
        reports = _from_wsi_bench(path, stored)
    else:
        reports = []
    if not reports:
        raise InputError(
            f"{path} holds no reports. Give a table with the columns slide_id and report, "
            "HistGen's annotation file, or a WSI-Bench file."
        )
    return reports


def _from_table(path: Path) -> list[Report]:
    table = read_table(path, _COLUMNS, ["report"])
    keys = [name for name in ("slide_id", "patient") if name in table]
    if not keys:
        raise InputError(f"{path} has no column named 'slide_id' or 'patient'. Add one of them.")
    for row in table.index[(table[keys] == "").all(axis=1)]:
        raise InputError(f"{path}, row {row} names no slide or patient. Fill it in or delete it.")
    if "split" in table:
        table["split"] = table["split"].map(split_named)
        for row in table.index[~table["split"].isin([*SPLITS, ""])]:
            raise InputError(
                f"{path}, row {row}: the split is '{table.at[row, 'split']}'. Use one of "
                f"{', '.join(SPLITS)}, or leave it empty for a seeded choice."
            )
    if "mpp" in table:
        table["mpp"] = [mpp or "" for mpp in numbers(table, "mpp", path, blank=0).tolist()]
    return [{str(name): cell for name, cell in row.items()} for row in table.to_dict("records")]


def _from_histgen(path: Path, stored: dict[str, Any]) -> Iterator[Report]:
    for split in ("train", "val", "test"):
        items = stored.get(split, [])
        for number, item in enumerate(items if isinstance(items, list) else [None], 1):
            where = f"{path}, '{split}' item {number}"
            slide_id, report = _text(where, item, "id"), _text(where, item, "report")
            yield {"slide_id": slide_id, "report": report, "split": split}


def _from_wsi_bench(path: Path, items: list[Any]) -> list[Report]:
    named = {split_named(word) for word in re.findall("[A-Za-z]+", path.stem)} & set(SPLITS[1:4])
    split = named.pop() if len(named) == 1 else ""
    everything, reports = [], []
    for number, item in enumerate(items, 1):
        where = f"{path}, item {number}"
        record = {"slide_id": PurePosixPath(_text(where, item, "image")).stem, "split": split}
        if "conversations" in item:
            question = _text(where, item, "conversations", 0, "value")
            record["question"] = question.replace("<image>", "").strip()
            record["report"] = _text(where, item, "conversations", 1, "value")
            is_report = bool(_REPORT_FRAME.search(record["report"]))
        else:  # only the test questions have this layout
            record["question"] = _text(where, item, "question")
            record |= {"report": _text(where, item, "T-answer"), "split": "test"}
            if not (
                is_report := str(item.get("metadata", "report")).strip().casefold() == "report"
            ):
                continue
        everything.append(record)
        if is_report:
            reports.append(record)
    repeats_slides = len({record["slide_id"] for record in everything}) < len(everything)
    mixes_tasks = repeats_slides or 0 < len(reports) <= len(everything) / 2
    chosen = reports if mixes_tasks else everything
    return list({record["slide_id"]: record for record in reversed(chosen)}.values())[::-1]


def _text(where: str, item: Any, *keys: str | int) -> str:
    try:
        for key in keys:
            item = item[key]
    except (LookupError, TypeError):
        item = None
    if not isinstance(item, str):
        field = ".".join(map(str, keys))
        raise InputError(f"{where} has no text in '{field}'. Correct it, or get the file again.")
    return item.strip()

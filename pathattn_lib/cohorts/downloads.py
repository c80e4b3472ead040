"""Public data for real experiments. Each download says what it is before it fetches any data."""

import json
import re
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import requests

from pathattn_lib.cohorts import fetch
from pathattn_lib.cohorts.layout import read_json
from pathattn_lib.cohorts.report_files import MAX_JSON_BYTES
from pathattn_lib.errors import InputError, PathattnError
from pathattn_lib.spreadsheets import read_table, read_text
from pathattn_lib.storage import atomic, fingerprint

GDC_API = "https://api.gdc.cancer.gov"
TILE_LIST = Path(__file__).with_name("tiles.csv")
TILES = ("Bit-2310/Gleason_Classifier", "ffc190bd9b0ba2de17018092781f5beb1f774c3e")
MASKS = (
    "mpizurica/WSI_mut",
    "b6c75acc5e83925209cf1211380d82e727f24b10",
    "code/data_prep/tcga/masks_TCGA.zip",
)
WSI_BENCH = {
    "train": (
        "XinhengLyu/WSI-LLaVA",
        "aeaf1b5dc556034d0c7832bd721d5b3f82213673",
        "WSI-Bench/Report_all_type_all_train_single.json",
    ),
    "test": (
        "XinhengLyu/WSI-LLaVA",
        "a71346074f5e07ff9e2938fa111f144cbca94ee1",
        "dataset/1_Report_test.json",
    ),
}
_BARCODE = re.compile(r"TCGA-[A-Z\d]{2}-[A-Z\d]{4}(?:-\d\d[A-Z]-\d\d-[A-Z\d]{3})?")

Consent = Callable[[str], object]  # is told the size and licence, and raises to stop


def download_tiles(folder: Path, consent: Consent) -> Path:
    """The graded tiles, in a folder for each class, as `practice_cohort(tiles=)` takes them."""
    files = {
        folder / row["path"].lower(): fetch.Remote(
            *TILES, f"Data/{row['path']}", int(row["size"]), row["blob"]
        )
        for row in read_table(TILE_LIST).to_dict("records")
    }
    credit = "Arvaniti et al., Scientific Reports 2018, doi:10.7910/DVN/OCYCMP"
    _fetch(files, consent, f"{len(files)} prostate tiles graded by pathologists ({credit})", "CC0")
    return folder


def download_masks(folder: Path, consent: Consent) -> Path:
    """Experts' Gleason regions on TCGA-PRAD slides, as one PNG for each slide."""
    archive = folder / "masks_TCGA.zip"
    what = "Expert Gleason masks of TCGA-PRAD slides (Pizurica et al., Cancer Research 2023)"
    licence = "none stated, so ask the authors before you pass them on"
    _fetch({archive: fetch.look_up(*MASKS)}, consent, what, licence)
    with zipfile.ZipFile(archive) as members:
        for member in members.namelist():
            name = PurePosixPath(member).name
            if re.fullmatch(r"TCGA-[\w.-]+\.png", name) and not (folder / name).exists():
                with atomic(folder / name) as scratch:
                    scratch.write_bytes(members.read(member))
    return folder


def download_reports(folder: Path, consent: Consent) -> list[Path]:
    """WSI-Bench's prostate reports, in its own format, with a file for each official split."""
    wholes = {split: folder / "all organs" / f"{split}.json" for split in WSI_BENCH}
    files = {wholes[split]: fetch.look_up(*source) for split, source in WSI_BENCH.items()}
    what = "WSI-Bench's reports on TCGA slides (WSI-LLaVA, arXiv 2412.02141)"
    _fetch(files, consent, what, "Apache-2.0")
    written = []
    for split, whole in wholes.items():
        items = read_json(whole, MAX_JSON_BYTES)
        prostate = [item for item in items if item["image"].startswith("TCGA-PRAD/")]
        written.append(_keep(folder / f"prostate_{split}.json", json.dumps(prostate, indent=1)))
    return written


def write_manifest(folder: Path, barcodes: list[str], say: Callable[[str], object]) -> Path:
    """A `gdc-client` manifest of TCGA-PRAD's diagnostic slides: all, or those of these barcodes."""
    header, *rows = _gdc_manifest()
    wanted = tuple(barcode.upper() for barcode in barcodes) or ("TCGA-",)
    rows = [row for row in rows if row[1].upper().startswith(wanted)]
    if not rows:
        raise InputError("No diagnostic slide of TCGA-PRAD has any of these barcodes. Check them.")
    size = sum(int(row[3]) for row in rows)
    say(f"{len(rows)} TCGA-PRAD diagnostic slides. Size: {size / 1e9:,.1f} GB.")
    say("Licence: TCGA open access, under the NIH Genomic Data Sharing Policy.")
    names = "\n".join(row[1].upper() for row in rows)
    if absent := [barcode for barcode in dict.fromkeys(wanted) if barcode not in names]:
        shown = ", ".join(absent[:20]) + (", ..." if absent[20:] else "")
        say(f"{len(absent)} barcodes have no diagnostic slide in TCGA-PRAD: {shown}")
    text = "".join("\t".join(row) + "\n" for row in [header, *sorted(rows)])
    return _keep(folder / f"manifest_{fingerprint(text)[:8]}.txt", text)


def barcodes_in(item: str) -> list[str]:
    """The patient or slide barcodes that an argument holds, or the file that it names."""
    path = Path(item)
    if path.suffix.lower() == ".xlsx":
        text = read_table(path).to_csv()
    else:
        text = read_text(path, MAX_JSON_BYTES) if path.is_file() else item
    if found := _BARCODE.findall(text.upper()):
        return list(dict.fromkeys(found))
    raise InputError(f"'{item}' is neither a barcode like TCGA-2A-A8VL nor a file that holds some.")


def _gdc_manifest() -> list[list[str]]:
    """The rows id, filename, md5, size and state, under their header. A manifest has no pages."""
    fields = {"cases.project.project_id": "TCGA-PRAD", "experimental_strategy": "Diagnostic Slide"}
    tests = [{"op": "=", "content": {"field": key, "value": [fields[key]]}} for key in fields]
    query = {"filters": json.dumps({"op": "and", "content": tests}), "return_type": "manifest"}
    with fetch.reaching(url := f"{GDC_API}/files"):
        response = requests.get(url, query, timeout=fetch.TIMEOUT_S)
        response.raise_for_status()
    rows = [line.split("\t") for line in response.text.splitlines() if line]
    if not (
        rows
        and rows[0][:4] == ["id", "filename", "md5", "size"]
        and all(len(row) == len(rows[0]) and row[3].isdecimal() for row in rows[1:])
    ):
        raise PathattnError(f"{url} did not answer with a whole manifest. Try again later.")
    return rows


def _fetch(files: dict[Path, fetch.Remote], consent: Consent, what: str, licence: str) -> None:
    size = sum(remote.size for remote in files.values())
    consent(f"{what}.\nSize: {size / 1e6:,.1f} MB.\nLicence: {licence}.")
    fetch.fetch(files)


def _keep(path: Path, text: str) -> Path:
    if not path.exists():
        with atomic(path) as scratch:
            scratch.write_text(text, encoding="utf-8", newline="\n")
    elif path.read_bytes() != text.encode():
        raise InputError(f"{path} exists with other contents. Move it away, or use another --to.")
    return path

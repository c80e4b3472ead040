"""The extractor's agreement with the TCGA-PRAD registry and a model-labelled sample; its speed.

Needs `reports/tcga_prad.jsonl` in the folder that PATHATTN_TEST_DATA names.
"""

import os
import time
from pathlib import Path

import pandas as pd
from scipy.stats import binomtest

from pathattn_lib.reports.extract import extract_findings

DEVELOPMENT_HOSPITALS = {"CH", "EJ", "G9", "HC", "KK", "V1", "XJ", "ZG"}
HOSTILE = [" ", "a", "\n", "3+", "no ", "PNI ", "margin ", "Gleason primary ", "extends to the "]
HOSTILE += ["margins: apex: negative ", "negative for: - PNI ", "a1", "___ _X_"]


def real_reports() -> pd.DataFrame | None:
    folder = os.environ.get("PATHATTN_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
    path = Path(folder) / "reports" / "tcga_prad.jsonl"
    if not path.is_file():
        print("Skipped: no real reports. Set PATHATTN_TEST_DATA to their folder.")
        return None
    return pd.read_json(path, lines=True)


def share(right: pd.Series) -> str:
    """With Wilson's 95% interval."""
    if right.empty:
        return "no cases"
    low, high = binomtest(int(right.sum()), len(right)).proportion_ci(method="wilson")
    return f"{right.sum()}/{len(right)} = {right.mean():.1%} [{low:.0%}, {high:.0%}]"


def print_binary(name: str, reports: pd.DataFrame, finding: str, truth: pd.Series) -> None:
    present = truth.dropna().astype(bool)
    said = reports.found[present.index].map(lambda found: bool(getattr(found, finding)))
    right = said == present
    print(f"  {name:8}{share(right)}; sens {share(right[present])}; spec {share(right[~present])}")


def print_agreement(reports: pd.DataFrame) -> None:
    labels = pd.read_csv(Path(__file__).with_name("extraction_labels.csv"))
    reports = reports[reports.source.str.startswith("tcga")].merge(labels, how="left")
    reports["found"] = reports.text.map(extract_findings)
    developed_on = reports.patient.str.split("-").str[1].isin(DEVELOPMENT_HOSPITALS)
    for title, part in (("development", reports[developed_on]), ("other", reports[~developed_on])):
        print(f"{title} hospitals: {len(part)} full reports of {part.patient.nunique()} patients")
        right = [row.found.gleason == (row.primary, row.secondary) for row in part.itertuples()]
        print(f"  Gleason {share(pd.Series(right))}")
        print_binary("EPE", part, "extraprostatic_extension", part.extension)
        print_binary("margin", part, "positive_margin", part.margin)
        for name, finding in (("PNI", "perineural_invasion"), ("IDC", "intraductal_carcinoma")):
            truth = part[finding].map({"present": True, "absent": False, "not stated": False})
            print_binary(name, part, finding, truth)


def cpu_seconds(text: str) -> float:
    start = time.process_time()
    extract_findings(text)
    return time.process_time() - start


def main() -> None:
    if (reports := real_reports()) is not None:
        print_agreement(reports)
        print(f"{1000 * reports.text.map(cpu_seconds).mean():.1f} ms a report")
    for unit in HOSTILE:
        short, long = (cpu_seconds(unit * (size // len(unit))) for size in (20_000, 200_000))
        print(f"{unit!r} repeated to 200 kB: {long:.2f} s, {long / short:.0f} times that of 20 kB")


if __name__ == "__main__":
    main()

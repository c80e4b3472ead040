"""Join what the commands in docs/results.md wrote into docs/results.csv."""

from pathlib import Path

import pandas as pd

import pathattn_lib as pa


def main() -> None:
    paths = sorted((pa.data_folder() / "tables").glob("practice-*-pilot/*-results.csv"))
    results = pd.concat(map(pd.read_csv, paths))
    results["cohort"] = results["cohort"].str.split("-").str[1]
    results["arm"] = results["arm"].str.replace("−", "-")
    target = Path(__file__).parents[1] / "docs" / "results.csv"
    results.to_csv(target, index=False, float_format="%.4f", encoding="utf-8")


if __name__ == "__main__":
    main()

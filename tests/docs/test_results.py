import re
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
NUMBER = r"(−?\d\.\d\d)"


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_each_figure_with_an_interval_is_a_row_of_the_results_file(page):
    results = pd.read_csv(ROOT / "docs" / "results.csv")
    assert list(results) == ["cohort", "model", "arm", "metric", "mean", "low", "high", "n"]
    rows = {tuple(f"{x:z.2f}" for x in row) for row in results[["mean", "low", "high"]].to_numpy()}
    text = (ROOT / page).read_text(encoding="utf-8")
    quoted = re.findall(rf"{NUMBER} \[{NUMBER}, {NUMBER}\]", text)
    assert quoted and {tuple(x.replace("−", "-") for x in figure) for figure in quoted} <= rows

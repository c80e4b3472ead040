"""Splits by patient: official ones are kept, and the rest are drawn from a seed."""

import pandas as pd

from pathattn_lib.storage import fingerprint

VAL_SHARE, TEST_SHARE = 0.1, 0.2
_HELD_OUT_FIRST = ("test", "val", "train", "base")


def fill_splits(cases: pd.DataFrame, seed: int) -> pd.Series:
    """A split for every case. One without a report is for viewing only."""
    patients = cases["patient"].str.casefold()
    stated = cases["split"].where(cases["report"] != "", "showcase")
    chosen = _most_held_out(patients, stated)
    free = sorted(set(patients[stated == ""]) - set(chosen), key=lambda p: fingerprint(seed, p))
    least = 1 if len(free) >= 3 else 0
    test, val = (max(least, round(share * len(free))) for share in (TEST_SHARE, VAL_SHARE))
    drawn = ["test"] * test + ["val"] * val + ["train"] * (len(free) - test - val)
    chosen |= zip(free, drawn, strict=True)
    return stated.where(stated != "", patients.map(chosen))


def set_leaks_aside(cases: pd.DataFrame) -> pd.Series:
    """Keep each patient in their most held-out split, so that an official test set stays whole."""
    patients = cases["patient"].str.casefold()
    kept = patients.map(_most_held_out(patients, cases["split"]))
    return cases["split"].where(cases["split"] == kept, "showcase")


def _most_held_out(patients: pd.Series, splits: pd.Series) -> dict[str, str]:
    return {
        patient: split
        for split in reversed(_HELD_OUT_FIRST)
        for patient in patients[splits == split]
    }

"""Templates for the reports and for what simulated readers say. No choice depends on a label."""

from collections.abc import Sequence

import numpy as np

from pathattn_lib.cohorts.practice.truth import Truth
from pathattn_lib.reports.findings import grade_group

DIAGNOSES = (
    "Prostatic acinar adenocarcinoma, Gleason score {score}, Grade Group {group}.",
    "The section shows acinar adenocarcinoma, Gleason score {score}, Grade Group {group}.",
    "There is adenocarcinoma of the prostate with Gleason score {score}, Grade Group {group}.",
    "Acinar adenocarcinoma is seen, with Gleason score {score}, Grade Group {group}.",
)
# Each pair is (absent, present), and a case's choice of pair is blind to which one it needs.
STATEMENTS = {
    "perineural_invasion": (
        ("Perineural invasion is not identified.", "Perineural invasion is clearly identified."),
        (
            "Perineural invasion is absent in this section.",
            "Perineural invasion is present in this section.",
        ),
        ("There is no perineural invasion.", "There is definite perineural invasion."),
    ),
    "intraductal_carcinoma": (
        ("Intraductal carcinoma is not seen here.", "Intraductal carcinoma is also seen here."),
        (
            "Intraductal carcinoma of the prostate is absent.",
            "Intraductal carcinoma of the prostate is present.",
        ),
        (
            "The ducts show no intraductal carcinoma.",
            "The ducts show definite intraductal carcinoma.",
        ),
    ),
    "extraprostatic_extension": (
        (
            "Extraprostatic extension is not identified.",
            "Extraprostatic extension is clearly identified.",
        ),
        (
            "Extraprostatic extension is absent on this slide.",
            "Extraprostatic extension is present on this slide.",
        ),
        ("There is no extraprostatic extension.", "There is established extraprostatic extension."),
    ),
    "positive_margin": (
        (
            "The surgical margin is negative for tumour.",
            "The surgical margin is positive for tumour.",
        ),
        ("The inked margin is free of carcinoma.", "The inked margin is involved by carcinoma."),
        ("The inked resection margin is negative.", "The inked resection margin is positive."),
    ),
}

SEEN = {
    "3": (
        "Small separate glands, this is pattern three.",
        "Well formed crowded glands here, Gleason pattern three.",
        "That is Gleason three, each gland on its own.",
    ),
    "4": (
        "Fused glands here, that is pattern four.",
        "These are cribriform glands, Gleason pattern four.",
        "Poorly formed glands, I would call this pattern four.",
    ),
    "5": (
        "Solid sheets of tumour, this is pattern five.",
        "The glands are gone here, Gleason pattern five.",
        "Sheets and single cells, so pattern five.",
    ),
    "perineural_invasion": (
        "Tumour wraps this nerve, so perineural invasion.",
        "Here is perineural invasion.",
        "That is PNI, all the way round the nerve.",
    ),
    "intraductal_carcinoma": (
        "This distended duct is intraductal carcinoma.",
        "Basal cells around it, so intraductal carcinoma.",
    ),
    "extraprostatic_extension": (
        "Tumour out in the fat, that is extraprostatic extension.",
        "Here is extraprostatic extension.",
    ),
    "positive_margin": (
        "Tumour at the ink, the margin is positive.",
        "This is a positive margin.",
    ),
}
NOT_SEEN = {
    "benign": (
        "These glands look benign.",
        "Benign tissue here, moving on.",
        "No tumour in this area.",
    ),
    "perineural_invasion": ("No perineural invasion here.", "A nerve, but I see no PNI."),
    "extraprostatic_extension": (
        "No extraprostatic extension here.",
        "Just fat, no extraprostatic extension.",
    ),
    "positive_margin": ("No tumour at the ink here.", "The margin is negative along here."),
}
OPENINGS = ("Starting at low power.", "Let me look over the whole section first.")
OVERCALLS = ("Maybe pattern three here.", "This could be pattern three.")


def pick(choices: Sequence[str], rng: np.random.Generator) -> str:
    return choices[int(rng.integers(len(choices)))]


def write_report(truth: Truth, findings: Sequence[str], rng: np.random.Generator) -> str:
    """One sentence for the score, and one for each other finding that the cohort can show."""
    primary, secondary = truth.gleason
    score = f"{primary}+{secondary}={primary + secondary}"
    sentences = [pick(DIAGNOSES, rng).format(score=score, group=grade_group(truth.gleason))]
    for finding, pairs in STATEMENTS.items():
        if finding in findings:
            sentences.append(pairs[rng.integers(len(pairs))][finding in truth.present])
    return " ".join(sentences)

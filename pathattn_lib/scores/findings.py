"""Clinical scores: do a generated report and its reference state the same findings?"""

from collections.abc import Callable, Collection, Iterable

import numpy as np

from pathattn_lib.errors import InputError
from pathattn_lib.reports.extract import extract_findings
from pathattn_lib.reports.findings import FINDINGS, Findings
from pathattn_lib.scores.metric import Metric
from pathattn_lib.scores.pairs import paired_reports

Extractor = Callable[[str], Findings]

_SHORT_NAMES = {
    "perineural_invasion": "pni",
    "intraductal_carcinoma": "idc",
    "extraprostatic_extension": "epe",
    "positive_margin": "margin",
}


def finding_scores(
    generated: Iterable[str],
    references: Iterable[str],
    extractor: Extractor = extract_findings,
    *,
    findings: Collection[str] = FINDINGS,
) -> dict[str, float]:
    """`acc_gleason`, and `acc_`, `sens_` and `spec_` of `pni`, `idc`, `epe` and `margin`.

    Gleason needs both patterns, and counts only references that state a score. For the others,
    silence on either side means absent. A score that no reference can inform is NaN. `extractor`
    is any function from a text to `Findings`, and is called once for each distinct text.
    `findings` limits the scores to those that the references are able to state.

    >>> finding_scores(["Gleason 4+3."], ["Gleason 3+4."])["acc_gleason"]
    0.0
    """
    metrics = finding_metrics(generated, references, extractor, findings=findings)
    return {name: metric.value for name, metric in metrics.items()}


def finding_metrics(
    generated: Iterable[str],
    references: Iterable[str],
    extractor: Extractor = extract_findings,
    *,
    findings: Collection[str] = FINDINGS,
) -> dict[str, Metric]:
    """The same scores with each report's outcome, for `score_table` to resample."""
    if unknown := set(findings) - set(FINDINGS):
        raise InputError(f"Cannot score {sorted(unknown)}. Choose a list from {FINDINGS}.")
    generated, references = paired_reports(generated, references)
    found = {text: _checked(extractor(text)) for text in dict.fromkeys(generated + references)}
    pairs = [(found[a], found[b]) for a, b in zip(generated, references, strict=True)]
    gleason = [
        tuple(ours.gleason or ()) == tuple(truth.gleason) if truth.gleason else np.nan
        for ours, truth in pairs
    ]
    metrics = {"acc_gleason": Metric.share(gleason)} if "gleason" in findings else {}
    for finding, short in _SHORT_NAMES.items():
        if finding not in findings:
            continue
        said, present = np.array([[bool(getattr(f, finding)) for f in pair] for pair in pairs]).T
        right = (said == present).astype(float)
        metrics[f"acc_{short}"] = Metric.share(right)
        metrics[f"sens_{short}"] = Metric.share(np.where(present, right, np.nan))
        metrics[f"spec_{short}"] = Metric.share(np.where(present, np.nan, right))
    return metrics


def _checked(found: Findings) -> Findings:
    """Refuse what a user's extractor may return that would be misread, such as the word "no"."""
    usable = (
        all(getattr(found, finding, "") in (True, False, None) for finding in _SHORT_NAMES)
        and hasattr(found, "gleason")
        and (found.gleason is None or np.shape(found.gleason) == (2,))
    )
    if not usable:
        raise InputError(
            f"The extractor returned {found!r}. It must return pathattn_lib.Findings, with gleason "
            "as (primary, secondary) or None, and each other finding as True, False or None."
        )
    return found

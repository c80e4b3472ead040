"""The five findings that readers speak about and that reports are scored on."""

from dataclasses import dataclass, field

FINDINGS = (
    "gleason",
    "perineural_invasion",
    "intraductal_carcinoma",
    "extraprostatic_extension",
    "positive_margin",
)
RECORDED_ONLY = ("lymphovascular_invasion", "seminal_vesicle_invasion")
TITLES = {
    "gleason": "Gleason pattern",
    "perineural_invasion": "Perineural invasion",
    "intraductal_carcinoma": "Intraductal carcinoma",
    "extraprostatic_extension": "Extraprostatic extension",
    "positive_margin": "Positive margin",
    "lymphovascular_invasion": "Lymphovascular invasion",
    "seminal_vesicle_invasion": "Seminal vesicle invasion",
}


@dataclass(frozen=True)
class Findings:
    """What one report states. `None` is "not stated", which differs from `False`, "absent".

    `gleason` is (primary, secondary). `evidence` maps each stated finding to the (start, end) of
    the characters that support it.
    """

    gleason: tuple[int, int] | None = None
    perineural_invasion: bool | None = None
    intraductal_carcinoma: bool | None = None
    extraprostatic_extension: bool | None = None
    positive_margin: bool | None = None
    evidence: dict[str, tuple[int, int]] = field(default_factory=dict, hash=False)


def grade_group(gleason: tuple[int, int]) -> int:
    """The ISUP Grade Group, 1 to 5, of a (primary, secondary) pair.

    >>> grade_group((3, 4)), grade_group((4, 3))
    (2, 3)
    """
    primary, secondary = gleason
    total = primary + secondary
    if total == 7:
        return 2 if primary < secondary else 3
    return 1 if total < 7 else 4 if total == 8 else 5

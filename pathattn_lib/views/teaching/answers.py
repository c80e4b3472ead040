"""A teacher's key and a trainee's answers: one word for each finding that is stated."""

import re
from collections.abc import Mapping

from pathattn_lib.errors import InputError
from pathattn_lib.reports.findings import FINDINGS, TITLES, Findings

Answers = dict[str, str]

QUESTIONS = {finding: TITLES[finding] for finding in FINDINGS} | {"gleason": "Gleason score"}
CHOICES = dict.fromkeys(FINDINGS, ("present", "absent")) | {
    "gleason": ("benign", *(f"{first}+{second}" for first in "345" for second in "345"))
}
_SAME = {"true": "present", "yes": "present", "false": "absent", "no": "absent"}


def checked_answers(given: Mapping[str, object] | Findings | None) -> Answers:
    """Spell each value as `CHOICES` does. `None` and "" leave a finding out."""
    if isinstance(given, Findings):
        given = {finding: getattr(given, finding) for finding in FINDINGS}
    if not isinstance(given, Mapping | None):
        raise InputError(f"Give findings as a dictionary, such as {{'gleason': '3+4'}}: {given!r}")
    answers = {}
    for name, value in (given or {}).items():
        finding = str(name).strip().casefold().replace(" ", "_")
        if finding not in FINDINGS:
            raise InputError(f"{name!r} is not a finding. Use {', '.join(FINDINGS)}.")
        if value is None or value == "":
            continue
        word = "+".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
        word = word.casefold().replace(" ", "")
        if (score := re.fullmatch(r"(\d)\+(\d)=(\d+)", word)) and _adds_up(*score.groups()):
            word = word[:3]
        answers[finding] = _SAME.get(word, word)
        if answers[finding] not in CHOICES[finding]:
            choices = ", ".join(CHOICES[finding])
            raise InputError(f"{finding} cannot be {value!r}. Use one of: {choices}.")
    return {finding: answers[finding] for finding in FINDINGS if finding in answers}


def count_right(answers: Answers, key: Answers) -> int:
    """Out of the findings in the key. One that was left open is not right."""
    return sum(answers.get(finding) == truth for finding, truth in key.items())


def _adds_up(primary: str, secondary: str, total: str) -> bool:
    return int(primary) + int(secondary) == int(total)

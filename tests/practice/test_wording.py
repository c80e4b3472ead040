"""Every template is read, by the real extractors, as what it was written to say."""

from itertools import product

import numpy as np
import pytest

import pathattn_lib as pa
from pathattn_lib.cohorts.practice import wording
from pathattn_lib.cohorts.practice.truth import OTHER_FINDINGS, SCORES, Truth
from pathattn_lib.reports.sentences import sentence_spans


def test_every_report_is_read_back_correctly():
    rng, reports = np.random.default_rng(0), set()
    for score, flags, _ in product(sorted(set(SCORES)), product((0, 1), repeat=4), range(6)):
        present = tuple(name for name, flag in zip(OTHER_FINDINGS, flags, strict=True) if flag)
        report = wording.write_report(Truth(score, present), OTHER_FINDINGS, rng)
        found = pa.extract_findings(report)
        assert found.gleason == score, report
        assert [getattr(found, name) for name in OTHER_FINDINGS] == list(flags), report
        assert 30 <= len(report.split()) <= 45, report
        assert len(sentence_spans(report)) == 5
        reports.add(report)
    assert len(reports) > 500


def test_a_gleason_only_report_states_nothing_else():
    found = pa.extract_findings(
        wording.write_report(Truth((4, 5), ()), (), np.random.default_rng(0))
    )
    assert found.gleason == (4, 5)
    assert all(getattr(found, name) is None for name in OTHER_FINDINGS)


def labels(text):
    return {name: belief for name, belief in pa.label_speech(text).items() if belief > 0}


@pytest.mark.parametrize("topic", wording.SEEN)
def test_remarks_label_their_own_finding_alone(topic):
    for text in wording.SEEN[topic]:
        assert set(labels(text)) == {"gleason" if topic.isdigit() else topic}, text


def test_negative_remarks_label_nothing_and_doubts_label_softly():
    for text in sum(wording.NOT_SEEN.values(), wording.OPENINGS):
        assert labels(text) == {}, text
    for text in wording.OVERCALLS:
        assert 0 < labels(text)["gleason"] < 1, text

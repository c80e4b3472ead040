import math

import pytest

from pathattn_lib.errors import InputError
from pathattn_lib.reports.findings import Findings
from pathattn_lib.scores.findings import finding_metrics, finding_scores

GENERATED = ["Gleason 3+4. PNI present.", "Gleason 4+3.", "Gleason 3+3. No PNI.", "PNI present."]
REFERENCES = [
    "Gleason 3+4. PNI: yes",
    "Gleason 3+4. PNI: yes",
    "Carcinoma.",
    "Gleason 4+4. PNI: yes",
]


def test_hand_worked_scores():
    scores = finding_scores(GENERATED, REFERENCES)
    assert scores["acc_gleason"] == pytest.approx(1 / 3)
    assert [scores[f"{kind}_pni"] for kind in ("acc", "sens", "spec")] == [3 / 4, 2 / 3, 1]
    assert math.isnan(scores["sens_margin"])


def test_a_reference_without_a_score_is_not_counted():
    metrics = finding_metrics(GENERATED, REFERENCES, findings=["gleason"])
    assert list(metrics) == ["acc_gleason"]
    assert list(metrics["acc_gleason"].counted) == [True, True, False, True]


def test_own_extractor_sees_each_distinct_text_once():
    seen = []

    def extractor(text):
        seen.append(text)
        return Findings(positive_margin=text == "R1")

    assert finding_scores(["R1", "R0"], ["R1", "R1"], extractor)["sens_margin"] == 0.5
    assert seen == ["R1", "R0"]


@pytest.mark.parametrize("answer", [{}, Findings(positive_margin="no"), Findings(gleason="3+4")])
def test_an_answer_that_would_be_misread_is_refused(answer):
    with pytest.raises(InputError, match="extractor"):
        finding_scores(["a"], ["b"], lambda text: answer)

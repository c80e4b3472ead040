from dataclasses import replace

import numpy as np
import pytest

import pathattn_lib as pa
from pathattn_lib.alignment.evaluation import _sentence_scores
from pathattn_lib.alignment.support import Passage, Report
from pathattn_lib.alignment.targets import Targets
from pathattn_lib.reports.sentences import finding_sentences

REPORT = "Received in formalin. Gleason score 3+4=7. Perineural invasion is present. Margins clear."


@pytest.fixture(scope="module")
def model():
    return pa.HistGen.untrained([REPORT], 384)


@pytest.fixture(scope="module")
def case(practice):
    """Its readers speak of a pattern and of a nerve, and of no positive margin."""
    return practice["showcase-001"]


def targets(model, case, others=(), report=REPORT, **settings):
    answer = model.tokenize(report)
    found = Targets(model, [case, *others], pa.Recipe(**settings)).of(case, answer)
    return {model.detokenize(np.array(answer)[rows].tolist())[0]: seen for rows, seen in found}


def test_each_sentence_gets_its_own_findings_map_and_the_rest_are_free(model, case):
    found = targets(model, case)
    assert list(found) == ["Gleason score 3+4=7.", "Perineural invasion is present."]
    for seen, finding in zip(found.values(), pa.FINDINGS, strict=False):
        np.testing.assert_array_equal(seen.values, case.saliency(finding).values)


@pytest.mark.parametrize("loss", ["paper", "normalised"])
def test_the_other_losses_pull_the_whole_report_to_one_map(model, case, loss):
    ((text, seen),) = targets(model, case, loss=loss).items()
    assert text == REPORT
    np.testing.assert_array_equal(seen.values, case.saliency().values)


def test_a_report_without_findings_is_aligned_as_a_whole(model, case):
    assert list(targets(model, case, report="Received in formalin.")) == ["Received in formalin."]


def test_a_silent_reader_still_counts(model, case):
    first, *rest = case.sources()
    quiet = replace(case, sources=lambda: [replace(first, transcript=None), *rest], _scanpaths={})
    assert list(targets(model, quiet))[1:] == ["Perineural invasion is present.", REPORT]


def test_the_uniform_control_keeps_the_words_and_flattens_the_maps(model, case, practice):
    found = targets(model, case, control="uniform")
    assert list(found) == list(targets(model, case))
    tokens = model.token_map(practice.bag(case))
    assert all((tokens.to_tokens(seen) == 1).all() for seen in found.values())


def test_the_shuffled_control_stretches_another_slides_map_over_this_one(model, case, practice):
    other = practice.split("train")[0]
    (seen,) = targets(model, case, [other], loss="normalised", control="shuffled").values()
    np.testing.assert_array_equal(seen.values, other.saliency().values)
    assert seen.rect == (0, 0, *case.slide().size) != other.saliency().rect
    with pytest.raises(pa.InputError, match="two cases"):
        targets(model, case, control="shuffled")


def test_a_finding_on_the_line_after_its_heading_takes_in_the_heading():
    text = "Prostate, 40 g.\nPERINEURAL INVASION:\nABSENT\nSigned out."
    start, end = finding_sentences(text)["perineural_invasion"]
    assert text[start:end].startswith("PERINEURAL") and "Signed" not in text[start:end]


def test_a_sentence_that_attends_to_its_finding_leads_the_whole_map(model, case, practice):
    tokens, tissue = model.token_map(practice.bag(case)), pa.find_tissue(case.slide())
    nerve = tokens.to_tokens(case.saliency("perineural_invasion"))[None]
    whole = tokens.to_tokens(case.saliency("gleason"))[None]
    sentence = Passage("", nerve, tokens)
    report = Report("", whole, tokens, [], None, (sentence,) * 2, {"perineural_invasion": sentence})
    points = [path.positive("perineural_invasion")[["x", "y"]] for path in case.scanpaths()]
    own, slide = (
        pa.map_scores(part.support, points=np.concatenate(points), tissue=tissue)["nss"]
        for part in (sentence, report)
    )
    assert own > slide
    expected = {"sentence_nss": own, "sentence_lead": own - slide}
    assert _sentence_scores(case, tissue, report) == pytest.approx(expected)

"""Text scores against the packages that the base papers use."""

import json
import random
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from nltk.translate.meteor_score import single_meteor_score
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge as CocoRouge
from rouge import Rouge

from pathattn_lib.errors import InputError
from pathattn_lib.scores.text import text_metrics, text_scores, word_tokens

BLEUS = [f"bleu_{n}" for n in (1, 2, 3, 4)]


@pytest.fixture(params=["random", "real"])
def pairs(request):
    if request.param == "real":
        path = request.getfixturevalue("real_data") / "reports" / "tcga_prad.jsonl"
        with path.open(encoding="utf-8") as lines:
            texts = [json.loads(line)["text"][:900] for line in lines][::16]
    else:
        rng = random.Random(0)
        words = ["gland", "glands", "Gland", "no", "invades", "invading", ".", "3+4", "\n", ""]
        texts = [" ".join(["no", *rng.choices(words, k=rng.randrange(25))]) for _ in range(150)]
    return texts, texts[1:] + texts[:1]


def coco(scorer, generated, references, **options):
    sides = [{i: [text] for i, text in enumerate(side)} for side in (references, generated)]
    return scorer.compute_score(*sides, **options)[0]


def test_histgen_protocol_equals_pycocoevalcap(pairs):
    generated, references = [*pairs[0], "", "a"], [*pairs[1], "a", ""]
    scores = text_scores(generated, references, "histgen")
    expected = [
        *coco(Bleu(4), generated, references, verbose=0),
        coco(CocoRouge(), generated, references),
    ]
    assert [scores[name] for name in [*BLEUS, "rouge_l"]] == pytest.approx(expected, abs=1e-12)


def test_wsi_llava_protocol_equals_nltk_and_rouge(pairs):
    smoothing, no_synonyms = SmoothingFunction().method4, SimpleNamespace(synsets=lambda word: [])
    expected = []
    for ours, theirs in zip(*(map(word_tokens, side) for side in pairs), strict=True):
        bleus = [sentence_bleu([theirs], ours, [1 / n] * n, smoothing) for n in (1, 2, 3, 4)]
        rouge = Rouge(["rouge-l"]).get_scores(" ".join(ours), " ".join(theirs))[0]["rouge-l"]["f"]
        expected.append([*bleus, single_meteor_score(theirs, ours, wordnet=no_synonyms), rouge])
    metrics = text_metrics(*pairs, "wsi_llava")
    assert list(metrics) == [*BLEUS, "meteor_exact_stem", "rouge_l"]
    each = np.column_stack([metric.combine(metric.stats) for metric in metrics.values()])
    np.testing.assert_allclose(each, expected, atol=1e-12)


def test_wsi_llava_splits_off_each_sentence_s_period_and_drops_empty_pairs():
    assert word_tokens("Gleason 3+4. No PNI.") == ["Gleason", "3+4", ".", "No", "PNI", "."]
    bleu = text_metrics(["no PNI", " "], ["no PNI", "PNI"], "wsi_llava")["bleu_1"]
    assert (bleu.value, list(bleu.counted)) == (1, [True, False])


def test_a_resample_of_the_statistics_scores_as_the_resampled_corpus(pairs):
    draw = np.random.default_rng(0).integers(len(pairs[0]), size=30)
    expected = text_scores(*([side[i] for i in draw] for side in pairs))
    for name, metric in text_metrics(*pairs).items():
        assert metric.combine(metric.stats[draw].sum(axis=0)) == pytest.approx(expected[name])


def test_without_java_scores_come_and_official_meteor_says_why_not(monkeypatch):
    monkeypatch.setenv("PATH", "")
    scores = text_scores(["no\ntumour seen"], ["no tumours seen"])
    assert scores["meteor_exact_stem"] == pytest.approx(1 - 0.5 / 27)
    with pytest.raises(InputError, match="Java"):
        text_scores(["a"], ["a"], official_meteor=True)


@pytest.mark.skipif(shutil.which("java") is None, reason="METEOR 1.5 needs Java")
def test_official_meteor_equals_the_java_program_s_corpus_score():
    generated = ["the tumor invades a nerve", "margins are free", "large glands of the prostate"]
    references = ["a nerve is invaded by the tumor", "margins are free", "big prostate glands"]
    broken = [text.replace(" ", "\n", 1) for text in generated]
    score = text_scores(broken, references, official_meteor=True)["meteor_1_5"]
    assert score == pytest.approx(coco(Meteor(), generated, references), abs=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a"], ["a", "b"]), "1 generated reports and 2"),
        (([], []), "at least one"),
        ((["a"], [None]), r"references\[0\]"),
        (({"slide": "a"}, {"slide": "b"}), "dict"),
        ((["a"], ["a"], "coco"), "wsi_llava"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        text_scores(*arguments)

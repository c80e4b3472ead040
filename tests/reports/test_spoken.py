import pytest

from pathattn_lib.reports.sentences import sentence_spans
from pathattn_lib.reports.spoken import label_speech

GRADE, PNI, IDC = "gleason", "perineural_invasion", "intraductal_carcinoma"
EPE, MARGIN = "extraprostatic_extension", "positive_margin"


@pytest.mark.parametrize(
    ("speech", "labels"),
    [
        ("this is three plus four", {GRADE: 1}),
        ("Gleeson 4", {GRADE: 1}),
        ("pattern five here", {GRADE: 1}),
        ("cribriform glands", {GRADE: 1}),
        ("crib reform", {GRADE: 1}),
        ("that's cancer", {GRADE: 1}),
        ("cribriform, and it is intraductal", {IDC: 1}),
        ("cribriform but not intraductal", {GRADE: 1}),
        ("introductal carcinoma", {IDC: 1}),
        ("PNI", {PNI: 1}),
        ("There's P.N.I. here", {PNI: 1}),
        ("perinural invasion", {PNI: 1}),
        ("tumour wrapping around a nerve", {PNI: 1}),
        ("maybe PNI", {PNI: 0.5}),
        ("perineural invasion, maybe", {PNI: 0.5}),
        ("I'm not sure this is perineural invasion", {PNI: 0.5}),
        ("Is that PNI?", {PNI: 0.5}),
        ("I can't rule out EPE", {EPE: 0.5}),
        ("PNI? No.", {}),
        ("no perineural invasion here", {}),
        ("I don't see any perineural invasion", {}),
        ("I don't think this is PNI", {}),
        ("let me look for perineural invasion", {}),
        ("tumour in the fat", {EPE: 1}),
        ("extra prosthetic extension", {EPE: 1}),
        ("tumour at the ink", {MARGIN: 1}),
        ("maybe a positive margin", {MARGIN: 0.5}),
        ("no tumour at the ink", {}),
        ("the margin looks clear", {}),
        ("benign glands, no cancer", {}),
        ("three plus four, no PNI", {GRADE: 1}),
        ("no PNI, three plus four", {GRADE: 1}),
        ("lymphovascular invasion", {"lymphovascular_invasion": 1}),
        ("it invades the seminal vesicle", {"seminal_vesicle_invasion": 1}),
        ("haven't found any intraductal", {}),
        ("oh no that's perineural invasion", {PNI: 1}),
        ("this nerve is surrounded by tumor", {PNI: 1}),
        ("so that's T3a", {EPE: 1}),
        ("", {}),
    ],
)
def test_labels(speech, labels):
    assert {name: label for name, label in label_speech(speech).items() if label} == labels


@pytest.mark.parametrize(
    "sentences",
    [
        ["Tumour 1.5 cm.", "Seen by Dr. Lee.", "Margins clear"],
        ["gleason 347 .", "no pni ."],
        ["1. Adenocarcinoma.", "2. Margins free."],
        [],
    ],
)
def test_sentences(sentences):
    for gap in (" ", "\n\n"):
        text = gap.join(sentences)
        assert [text[start:end] for start, end in sentence_spans(text)] == sentences

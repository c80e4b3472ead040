"""Wordings that pathologists and report models use. All texts here are made up."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pathattn_lib.errors import InputError
from pathattn_lib.reports.extract import extract_findings
from pathattn_lib.reports.findings import FINDINGS, grade_group


def cases(table):
    return [(text, value) for value, texts in table.items() for text in texts]


GLEASON = {
    (3, 4): [
        "Gleason score 3+4=7.",
        "GLEASON'S SCORE 7 (3 + 4)",
        "a Gleason score of 3+47, with",
        "adenocarcinoma gleason score 347 . margins free .",
        "gleason score 7 34 involving both lobes",
        "Gleason score 3 4 7.",
        "gleason grade 3 4 score 7",
        "Gleason score 7 (3 4).",
        "Gleason three plus four",
        "Primary pattern: Grade 3\nSecondary pattern: Grade\nTotal Gleason score: 7",
        "Gleason primary pattern: 3. Secondary p;<ttern: 4.",
        "Gleason 3+4.\nSecond nodule: Gleason 3+3.\n"
        + "Margins are free. " * 9
        + "Foci of Gleason 3+3.",
        "Prostate and seminal vesicles: carcinoma, Gleason 3+4. The largest focus is Gleason 3+2. "
        "Elsewhere there is Gleason 3+4.",
        "Apex: Gleason 3+3. Base: Gleason 3+3.\nProstatectomy: adenocarcinoma, Gleason 3+4.",
        "Dominant nodule\nGleason 3+4\nSecondary nodules\nGleason 4+4\nGleason 4+4",
        "primary and secondary Gleason patterns of 3 and 4",
        "gleason score 34 .",
        "Gleason 3 (60%) + 4 (40%)",
        "gleason grade primary pattern 35 secondary pattern 45",
        "The biopsy showed Gleason 3+4.",
        "Gleason 3+4=7 with tertiary pattern 5.",
        "Tertiary pattern: 5\nPrimary pattern: 3\nSecondary pattern: 4",
        "Gleason grade:\na. Primary pattern: 3/5.\nb. Secondary pattern: 415",
        "Primary Gleason grade: 3\nWeight: 45 g\nSecondary Gleason grade: 4",
        "Clinical history: biopsy with Gleason 4+4=8.\nDiagnosis: adenocarcinoma, Gleason 3+4=7.",
        "Prior biopsy showed Gleason 4+5=9. Adenocarcinoma, Gleason 3+4=7.",
        "Biopsy: Gleason 4+4=8.\nRadical prostatectomy: adenocarcinoma, Gleason 3+4=7.",
        "Gleason 4+4 on the previous biopsy, now Gleason 3+4.",
        "Dominant nodule: Gleason 3+4=7. Second nodule: Gleason 4+4=8.",
        "Gleason 3+4=7. Gleason score at the margin: 4+4=8.",
        "Gleason 4+3=7.\nADDENDUM: on review the score is Gleason 3+4=7.",
        "The Gleason score is changed from 4+3 to 3+4.",
        "Core biopsies. A: Gleason 3+3=6. B: Gleason 3+3=6. C: Gleason 3+4=7.",
        "Adenocarcinoma, Grade Group 2.",
        "Gleasom score 3 + 4 = 7110",
        "Gleason score 7 (3+A)",
        "Gleason score 3t4",
        "Gleason's grade III + IV",
        "Gleason 7a.",
        "Gleason: 3a + 4b = 7",
        "Gleason grade 3 + grade 4",
        "Gleason grades 3 and 4 (score 7).",
        "Major Gleason pattern 3, minor Gleason pattern 4.",
        "a gleason score of 7 with a primary pattern of 3 and a secondary pattern of . this",
        "gleason score primary secondary 3 4 7",
        "Gleason 3+4=7. Patients with Gleason 4+4 do worse.",
    ],
    (5, 5): ["Gleason score of 5+510", "gleason score 5510"],
    (4, 5): ["Nodule 1: Gleason 3+3=6. Nodule 2: Gleason 4+5=9.", "gleason score 459"],
    None: [
        "",
        "Gleason score 7.",
        "Gleason pattern is not assessable. At 5 o'clock there is a scar.",
        "Gleason pattern 4: 35%.",
        "Lymph nodes examined: 3+4.",
        "History of Gleason 3+3. Benign prostatic tissue.",
    ],
}
NERVES = {
    True: [
        "Perineural invasion is identified.",
        "Per i neural I nvasi on: Pr esent",
        "margins free of carcinoma vascular invasion present perineural invasion present",
        "PERINEURAL INVASION: Yes",
        "Perineural invasion\nPRESENT",
        "Perineural invasion present: Yes",
        "There is perineural and lymphovascular invasion.",
        "No lymphovascular invasion, but perineural invasion.",
        "No extraprostatic extension, perineural invasion present.",
        "No vascular invasion is seen and perineural invasion is extensive.",
        "Vascular invasion: No Perineural invasion: Yes",
        "vascular invasion no perineural invasion yes seminal vesicle invasion no",
        "vascular invasion absent perineural invasion present",
        "adenocarcinoma with perineural invasion no extraprostatic extension .",
        "Perineural invasion\nNo extraprostatic extension",
        "Seminal vesicles are free of tumor and perineural invasion is present.",
        "PIN: YesPERINEURAL INVASION: YesVASCULAR INVASION: No",
        "Perineurai invasi on: present",
        "Perineural invasion:\n[ ] Not identified\n[x] Present",
        "Perineural invasion\n___ Not identified\n_X_ Present",
        "pT3a, pN0, L0, V0, Pn1, R0",
        "Tumor shows no necrosis and demonstrates perineural invasion.",
    ],
    False: [
        "Perineural invasion: No",
        "PERINEURAL INVASION\nABSENT",
        "Perineural invasion:\r\n\r\n    ABSENT",
        "Perineural invasion (PNI) - not identified",
        "Perineural invasion ........ Negative",
        "| Perineural invasion | No |",
        "Perineural invasion present: No",
        "Peri-neural invasion is not seen.",
        "No evidence of extraprostatic extension, vascular invasion, or perineural invasion.",
        "No lymphovascular or\nperineural invasion is identified.",
        "Perineural invasion, vascular invasion and extraprostatic extension are not identified.",
        "Perineural and lymphovascular invasion are absent.",
        "Negative for PNI.",
        "Negative for:\n- Vascular invasion\n- Perineural invasion",
        "Perineural invasion\n_X_ Not identified\n___ Present",
        "Perineural invasi0n: N0t identified",
        "Perineural invasio n: No",
        "Perineural invasion cannot be demonstrated.",
        "Perineural invasion has not been found.",
        "Perineural invasion or vascular invasion is not identified.",
        "Vascular invasion is present but perineural invasion is not.",
        "No histologic\nevidence\nof perineural invasion",
        "Perineural invasion (-)",
        "Neither vascular invasion nor perineural invasion is seen.",
        "No tumor is seen invading nerves.",
        "perineural invasion no seminal vesicle invasion yes",
    ],
    None: [
        "Adenocarcinoma.",
        "pT3b pN1 pMX",
        "Perineural invasion:\nMargins: negative",
        "Perineural invasion: cannot be assessed",
        "Suspicious for perineural invasion.",
        "Perineural invasion cannot be excluded.",
        "The prior biopsy showed perineural invasion.",
    ],
}
DUCTS = {
    True: ["Intraductal carcinoma is present.", "IDC-P: present", "with intraductal spread"],
    False: [
        "Intraductal carcinoma (IDC): Not identified",
        "No intraductal carcinoma.",
        "This falls short of intraductal carcinoma.",
    ],
    None: [
        "Ductal adenocarcinoma.",
        "High-grade prostatic intraepithelial neoplasia.",
        "Atypical intraductal proliferation.",
        "The differential diagnosis includes intraductal carcinoma.",
    ],
}
EXTENSION = {
    True: [
        "Extraprostatic extension: Present, focal",
        "Extraprostatic extension: right posterior",
        "Tumour extends through the capsule into periprostatic fat.",
        "Infiltration of the peri-prostatic adipose tissue.",
        "The carcinoma is not confined to the prostate.",
        "Stage: pT3a N0",
        "Capsular penetration: established",
        "Tumor cells are seen within adipose tissue.",
        "Extraprostatic extension is absent on the right and present on the left.",
        "Lymph nodes negative. The carcinoma shows extracapsular extension.",
        "Margins negative, with extraprostatic extension.",
    ],
    False: [
        "Tumour extends into but not through the capsule.",
        "Tumor invades the capsule but does not extend beyond the prostate.",
        "The tumour is organ-confined.",
        "Extraprostatic extension into fat is absent.",
        "Periprostatic fat involved: No",
        "Periprostatic fat is free of tumor.",
        "Extraprostatic extension: absent. Metastasis in one node, with extracapsular extension.",
        "pT2c pN0",
        "Extraprostatic extension:\n  Right: absent\n  Left: absent",
        "Clinical history: MRI shows extracapsular extension.\nDiagnosis: carcinoma, pT2.",
    ],
    None: [
        "Metastatic carcinoma with extranodal extension.",
        "One lymph node is positive, with extracapsular extension.",
        "Intraprostatic extension.",
        "Lymph node: metastatic carcinoma extending into adipose tissue.",
        "Periprostatic fat involved: Bladder neck involved: Margins: negative",
        "Capsular invasion is present.",
    ],
}
MARGIN = {
    True: [
        "Positive surgical margin.",
        "Margins: positive",
        "Margins:\nApex: negative\nBladder neck: negative\nRight posterior: positive (3 mm)",
        "Surgical margins: apex clear; base clear; circumferential involved.",
        "The tumour is incompletely excised.",
        "Urethral margin: affected by the neoplasm. Vesical margin: free.",
        "Apical margin, excision: prostatic adenocarcinoma, Gleason 3+3.",
        "Length of positive margin: 4 mm",
        "No extraprostatic extension and the margins are positive.",
        "Margins are negative except at the apex.",
        "SURGICAL MARGINS\nINVOLVED",
        "Margins involved by invasive carcinoma",
        "Tumour is present at the inked apical margin. All other margins are negative.",
        "The apical margin is positive, other margins are negative.",
        "Carcinoma focally extends to the margin of resection.",
        "margins involvement yes",
        "The margin is not free of tumor.",
        "pT2c pN0 L0 V0 R1",
        "Margins negative.\nAddendum: deeper levels show tumor at the inked margin.",
        "Apical margin: positive.\nAddendum: the bladder neck margin is negative.",
    ],
    False: [
        "Surgical margins are free of tumor.",
        "Tumor-free resection margins.",
        "Margins uninvolved by invasive carcinoma",
        "Margins involved: No",
        "No tumour at the ink.",
        "The tumor does not involve the surgical margins.",
        "Tumor involves both lobes, margins negative.",
        "Lymph nodes positive, margins negative.",
        "Margins: negative. Benign glands are present at the inked margin.",
        "Tumor is within 0.1 mm of the margin, but the margin is negative.",
        "No positive margins.",
        "Margins:\nApex: negative\nBase: negative\nLymph nodes: positive",
        "SURGICAL MARGINS\nFREE OF INVASIVE CARCINOMA",
        "margins involved none",
        "Carcinoma is not identified at the inked margin.",
        "Margins positive.\nAddendum: the margin status is corrected to negative.",
    ],
    None: [
        "A1: apical margin",
        "Tumor extends close to the margin.",
        "Margins cannot be assessed.",
    ],
}


@pytest.mark.parametrize(
    ("finding", "text", "value"),
    [
        (finding, *case)
        for finding, table in zip(
            FINDINGS, (GLEASON, NERVES, DUCTS, EXTENSION, MARGIN), strict=True
        )
        for case in cases(table)
    ],
)
def test_wording(finding, text, value):
    found = extract_findings(text)
    assert getattr(found, finding) == value
    assert (finding in found.evidence) == (value is not None)


def test_evidence_points_into_the_original_text():
    text = "İİ  Gleason score 3 + 4.\r\nNo   PERI-NEURAL invasion.\nMargins: free"
    quoted = {name: text[a:b] for name, (a, b) in extract_findings(text).evidence.items()}
    assert quoted == {
        "gleason": "Gleason score 3 + 4",
        "perineural_invasion": "No   PERI-NEURAL invasion",
        "positive_margin": "Margins: free",
    }


PIECES = "no|Gleason|3|+|4|margin|positive|:|\n|.|perineural|EPE|with|(|İ|-|primary|pT3a|[ ]"


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(PIECES.split("|")) | st.text(max_size=3)).map(" ".join))
def test_any_text_gives_evidence_for_just_what_it_states(text):
    found = extract_findings(text)
    assert set(found.evidence) == {name for name in FINDINGS if getattr(found, name) is not None}
    assert all(0 <= start < end <= len(text) for start, end in found.evidence.values())


@pytest.mark.parametrize("noise", [" ", "no ", "a", "3+", "margin ", "\n", "primary ", "("])
def test_a_finding_survives_a_flood_of_noise(noise):
    assert extract_findings(noise * 5000 + ".\n\nPNI: yes").perineural_invasion is True


def test_a_missing_report_is_refused():
    with pytest.raises(InputError, match="float"):
        extract_findings(float("nan"))


def test_grade_groups():
    pairs = [(3, 3), (3, 4), (4, 3), (4, 4), (3, 5), (5, 3), (4, 5), (5, 5)]
    assert list(map(grade_group, pairs)) == [1, 2, 3, 4, 4, 4, 5, 5]

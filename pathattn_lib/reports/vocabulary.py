"""How findings are named, affirmed, denied and doubted, in reports and in speech alike.

Everything here is a regular expression over the plain form that `Words` makes. Every repetition
is bounded, which keeps the time linear in the length of the text.
"""

import re


def phrases(*alternatives: str) -> re.Pattern[str]:
    """A pattern for any of the alternatives, as whole words."""
    return re.compile(rf"(?<!\S)(?:{'|'.join(alternatives)})(?!\S)")


def gap(most: int) -> str:
    """Up to `most` words, as few as will do, that do not start another statement."""
    return rf"(?:(?!(?:but|however|no|not|with|without|while) )[a-z,/]+ ){{0,{most}}}?"


TUMOUR = r"(?:tumor|carcinoma|adenocarcinoma|malignan\w+|neoplas\w+)"
_SPREADS = r"(?:inva[ds]\w+|infiltrat\w+|involv\w+|exten[dst]\w*|spread\w*|penetrat\w+|grow\w+)"
_NERVE = r"(?:nerves?|neural)"
_FAT = r"(?:fat|fatty|adipose|fibroadipose)"
_GLAND = r"(?:the )?(?:prostatic |prostate )?(?:capsule|prostate|gland)"

TERMS = {
    "perineural_invasion": phrases(
        "pni",
        "p n i|p and i",
        rf"(?:perineural|intraneural|perineurium)(?: {gap(3)}{_SPREADS})?(?! (?:cyst|inflamm))",
        "perineal invasion",
        rf"{_NERVE} (?:sheath )?(?:invasion|involvement|infiltration)",
        rf"(?:{_SPREADS}|wrap\w*|encircl\w+|surround\w*|track\w*|hug\w*) {gap(3)}{_NERVE}",
        rf"{_NERVE} (?:is |are )?(?:surrounded|encased|invaded|infiltrated|involved) by",
        rf"(?:{TUMOUR}|glands?) {gap(2)}(?:around|along|in) {gap(2)}{_NERVE}",
    ),
    "intraductal_carcinoma": phrases(
        "idc(?: p)?|idcp|i d c",
        r"intraductal(?! (?:prolif|papillom|lesion|calcul|secret))"
        rf"(?: {gap(2)}(?:{TUMOUR}|component|{_SPREADS}))?(?: of the prostate)?",
    ),
    "extraprostatic_extension": phrases(
        "epe|e p e",
        rf"(?:extraprostatic|extracapsular|transcapsular|extraglandular)(?: {gap(3)}{_SPREADS})?",
        rf"(?:periprostatic|pericapsular) {gap(3)}{_SPREADS}",
        rf"(?:{_SPREADS}|{TUMOUR} {gap(3)}(?:in|into|within)) {gap(5)}(?:periprostatic|"
        rf"pericapsular)",
        rf"(?:beyond|outside(?: of)?|through|out of|breach\w*|perforat\w+(?: of)?|"
        rf"(?<!partially )penetrates(?! \S+ \S+ (?:, )?(?:but|without))) {_GLAND}",
        r"beyond the confines of the \w+",
        rf"periprostatic {gap(3)}(?:{_FAT}|tissues?)(?= (?:is |are |: )(?:free|negative|"
        rf"uninvolved))",
        "(?<!partial )(?<!incomplete )capsul(?:ar|e) "
        "(?:perforation|penetration|breach|breakthrough|transgression|exceeding)",
        rf"{TUMOUR} {gap(3)}(?:in|into|within|invad\w+|infiltrat\w+) (?:the )?(?:fat|adipose)",
    ),
    "lymphovascular_invasion": phrases(
        "lvi",
        rf"(?:lymphovascular|angiolymphatic|vascular|lymphatic) {gap(3)}{_SPREADS}",
        rf"{TUMOUR} (?:in|within|inside) {gap(2)}(?:vessels?|lymphatics?)",
    ),
    "seminal_vesicle_invasion": phrases(
        "svi",
        rf"seminal vesicles? (?:is |are )?{_SPREADS}",
        rf"(?:{_SPREADS}|{TUMOUR} in) {gap(4)}seminal vesicles?",
    ),
}
CONFINED = phrases(
    rf"organ confined|(?:confined|limited|restricted) (?:to|within) {_GLAND}|prostate confined"
)
MARGIN = phrases(
    r"margins?|ink|(?:inked|cauteri[sz]ed|diathermied|resection) (?:surfaces?|edges?|lines?)",
    r"cut (?:edges?|lines?)|(?:surgical|resection) limits?",
)
INCOMPLETE = phrases(
    r"incomplete(?:ly)? (?:excis|resect)\w+|margin forming",
    r"(?:excision|resection) (?:is |appears |: )?incomplete",
)
SITE = (
    r"(?:right|left|apex|apical|base|basal|bladder|neck|vesical|urethral?|proximal|distal|"
    r"(?:antero|postero|dorso)?lateral|anterior|posterior|peripheral|circumferential|radial)"
)

# At the microscope, fewer words are needed: "into the fat", "this is cribriform".
SPOKEN_EXTENSION = phrases(rf"(?:in|into|within|among|{_SPREADS}) {gap(2)}{_FAT}", "p?t 3 a")
SPOKEN_GRADE = phrases(
    r"gleason|(?:pattern|grade|group) [1-5]|[345] (?:\+ (?:[345]|for)|and [345](?= pattern))",
    r"(?:fused|poorly formed|ill formed) glands?|glomerul(?:oid|ations?)",
)
SPOKEN_ARCHITECTURE = phrases(r"cribriform|comedo ?necrosis")
SPOKEN_TUMOUR = phrases(TUMOUR)

CLAUSE_END = phrases(r"[.;!?¶]")
DENIAL = phrases(
    r"no|not(?! only)|without|neither|nor|never|absence of|absent|lacks?|lacking|none",
    r"negative for|free (?:of|from)|cannot (?:see|find|identify|"
    r"(?:\w+ly )?be(?! \w+ (?:out|excluded)))|fail\w* to|nothing|argu\w+ against",
    r"falls? short of|insufficient (?:for|to)",
)
# A denial or a doubt reaches forward over a list, but not past one of these.
SCOPE_END = phrases(
    r"but|however|although|though|while|whereas|except|yet|positive for|apart from",
    r"(?<!consistent )(?<!compatible )(?<!associated )with",
    r"(?:,|and) (?:there|this|that|here|it|i|we|the|all|tumor|carcinoma)",
    r"(?:,|and) (?:shows?|has|exhibits|demonstrates|reveals)",
    r"(?:,|and) (?:extensive|multifocal|focal|established|marked|widespread|definite|positive)",
    r"(?:involved|evident|here|nodes?)(?= (?:,|and|-))",
    r"(?:seen|identified|present|noted|observed|found|yes|reported|specified|described|determined)"
    r"(?! (?:at|in|on|to|into|within|beyond|outside|through|around|along|or|any|\w+ing) )",
    r"(?:invasion|extension) (?:absent|none|there)",
    rf"(?:free of|negative for) (?:invasive )?{TUMOUR}(?! (?:or|,|and|at|in) )",
    r"-|not (?:involved|applicable)|no doubt|(?<=\bno )(?:that|this|it|there)",
)
DOUBT = phrases(
    r"maybe|perhaps|possibl[ey]|probabl[ey]|may|might|could|(?<!most )likely|potential(?:ly)?",
    r"suspicious|suspicion|suspect\w*|suggestive|questionable|question of|equivocal|indeterminate",
    r"differential(?: diagnosis)? (?:includes|of|is)",
    r"(?:not|cannot be) (?:sure|certain)|unsure|uncertain|unclear|concern\w*|worr\w+|wonder\w*",
    r"(?:cannot|not) (?:be )?(?:\w+ly )?(?:exclud\w+|rul\w+ (?:\w+ )?out)|i think|i guess",
)
# The finding is only being talked about.
TOPIC = phrases(
    r"(?:look|check|search|hunt|scan|screen|evaluat|assess|examin)\w{0,4} (?:\w+ ){0,2}for",
    r"risk (?:of|for)|(?<!not )rule out|to exclude|if|whether|presence or absence of",
)

_EXTENT = (
    r"focal(?:ly)?|multifocal(?:ly)?|unifocal|nonfocal|non focal|extensive(?:ly)?|established|"
    r"widespread|bilateral|right|left|minimal|limited|prominent|marked"
)
_SEEN = r"(?:present|identified|seen|noted|observed|found|evident|detected|demonstrated|apparent)"
YES = rf"yes|(?<=: )y|positive|involved|{_SEEN}|{_EXTENT}"
NO = (
    r"no|(?<=: )n|(?<=\( )-(?= \))|none|nil|absent|negative|neg|uninvolved|unidentified|"
    rf"free|ruled out|excluded|lacking|cannot be {_SEEN}|(?<=is )not(?= [.;]|$)|"
    rf"not (?:\w+ly )?(?:been )?"
    rf"(?:{_SEEN}|involved|appreciated|a feature|there|shown|visible|recogni[sz]ed|obvious)"
)
UNKNOWN = (
    r"n / a|not (?:applicable|assess\w+|evaluat\w+|stated|specified|mentioned|known|"
    r"reported|described|determined)|unknown|"
    r"pending|cannot be (?:\w+ly )?(?:assessed|determined|evaluated)"
)

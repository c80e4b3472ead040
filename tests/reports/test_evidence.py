import re
from html import unescape

from pathattn_lib.views.evidence import show_evidence


def test_evidence_is_marked_and_the_report_stays_text():
    text = "<script>alert(1)</script> Gleason 3+4. No PNI or EPE & more."
    html = show_evidence(text).data
    report, key = html.split("<ul")
    assert "<script" not in html
    assert unescape(re.sub("<[^>]*>", "", report)) == text
    assert re.findall("<mark[^>]*>([^<]*)", report) == ["Gleason 3+4", "No PNI", " or EPE"]
    assert "Grade Group 2" in key
    assert key.count("not stated") == 2

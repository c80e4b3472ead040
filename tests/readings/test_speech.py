import json
import math

import pysubs2
import pytest

import pathattn_lib as pa
from pathattn_lib.readings.speech import read_transcript, speech_outside
from tests.readings.viewings import blank_slide, jumps, written

SAID = (pa.Utterance(1.5, 3.0, '"Gleason" 3+4, < 5% & café'), pa.Utterance(3601.0, 3602.25, "PNI"))
SEGMENTS = [{"start": each.start_s, "end": each.end_s, "text": f" {each.text}"} for each in SAID]
FILES = {
    "a.vtt": "WEBVTT - exported\nKind: captions\n\nNOTE perineural invasion\nat 00:01.000\n\n"
    "intro\n00:01.500 --> 00:03.000 align:start\n"
    '<v Dr Ada>"Gleason" 3+4,\n&lt; 5% &amp; <00:02.500><i>café</i></v>\n\n'
    "NOTE not spoken\n\n9f3a-1\n01:00:01.000 --> 01:00:02.250\nPNI\n",
    "a.srt": '\ufeff1\r\n00:00:01,500 --> 00:00:03,000\r\n"Gleason" 3+4, < 5% & café\r\n\r\n'
    "2\r\n01:00:01,000 --> 01:00:01,500\r\n<u>PNI</u>\r\n\r\n"
    "3\r\n01:00:01,500 --> 01:00:02,250\r\nPNI\r\n",
    "a.json": json.dumps({"text": "", "segments": [*SEGMENTS, {"start": 9, "end": 9, "text": ""}]}),
    "nan.json": json.dumps({"segments": [each | {"avg_logprob": math.nan} for each in SEGMENTS]}),
    "quoted.tsv": '"start"\t"end"\t"text"\n1500\t3000\t"""Gleason"" 3+4, < 5% & café"\n'
    '3601000\t3602250\t"PNI"\n',
    "a.tsv": 'start\tend\ttext\n1500\t3000\t"Gleason" 3+4, < 5% & café\n3601000\t3602250\tPNI\n',
    "a.csv": 'Start (s);End (s);Text\n1,5;3;"""Gleason"" 3+4, < 5% & café"\n3601;3602,25;PNI\n',
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_utterances(tmp_path, name):
    assert read_transcript(written(tmp_path / name, FILES[name])) == SAID


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_subtitles_from_another_writer_keep_their_times(tmp_path, kind):
    subtitles = pysubs2.SSAFile()
    subtitles.extend(pysubs2.SSAEvent(n * 70_001, n * 70_001 + 999, text=f"{n}") for n in range(99))
    found = read_transcript(written(tmp_path / f"a.{kind}", subtitles.to_string(kind)))
    assert [
        (round(each.start_s * 1000), round(each.end_s * 1000), each.text) for each in found
    ] == [(event.start, event.end, event.text) for event in subtitles]


def test_the_offset_moves_speech_onto_the_logs_clock(tmp_path):
    log, slide = written(tmp_path / "log.csv", jumps()), blank_slide()
    voice = written(tmp_path / "a.vtt", FILES["a.vtt"])
    reading = pa.load_reading(log, slide, voice, offset_s=4)
    assert pa.scanpath(reading).positive("gleason").x.tolist() == [20_000]
    assert [said.text for said in speech_outside(reading)] == ["PNI"]
    with pytest.raises(pa.InputError, match="a.vtt: all the speech.*offset_s"):
        pa.load_reading(log, slide, voice, offset_s=100)
    with pytest.raises(pa.InputError, match="model='openai/whisper-base'"):
        pa.load_reading(log, slide, tmp_path / "voice.M4A")


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.vtt", "WEBVTT\n\n"), ("a.srt", ""), ("a.json", '{"segments": []}')],
)
def test_what_whisper_writes_for_silence_is_no_speech(tmp_path, name, text):
    assert read_transcript(written(tmp_path / name, text)) == ()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.vtt", FILES["a.vtt"].replace("01:00:01.000", "01:00:0l.000"), "line 15"),
        ("a.srt", FILES["a.srt"].replace("01,000 -->", "01,000 ->"), "line [56]"),
        ("a.srt", FILES["a.srt"].replace("00:00:03,000", "00:00:01,000"), "ends after it starts"),
        ("a.tsv", "start\tend\ttext\n1.5\t3\tPNI\n", "start_s and end_s"),
        ("a.json", '{"text": "no times"}', "segments"),
        ("a.txt", "Words with no times.\n", "no column named 'start'"),
    ],
)
def test_a_faulty_transcript_is_refused_by_name(tmp_path, name, text, message):
    with pytest.raises(pa.InputError, match=f"{name}.*{message}"):
        read_transcript(written(tmp_path / name, text))

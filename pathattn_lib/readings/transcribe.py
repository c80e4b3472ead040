"""Speech to timed utterances, with a Whisper model that runs on this machine.

Given silence, Whisper invents words and loses its place in time. So it hears only the stretches
that hold a voice, one at a time, and their times come from the audio itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from pathattn_lib.errors import InputError
from pathattn_lib.pretrained import best_device, load_pretrained
from pathattn_lib.readings.audio import RATE, decode_audio, speech_spans
from pathattn_lib.readings.reading import Utterance
from pathattn_lib.reports.sentences import sentence_spans

MARGIN_S = 0.25
STAMP_S = 0.02  # from one of Whisper's time tokens to the next
# Whisper spells words as its prompt does. This one has the terms, and states no finding's value.
VOCABULARY = (
    "Prostate pathology: Gleason pattern, cribriform, benign glands, stroma, tumor, nerve, "
    "perineural invasion, intraductal carcinoma, extraprostatic extension, inked margin."
)


def transcribe(audio: str | Path, model: str | Path, offset_s: float = 0) -> tuple[Utterance, ...]:
    """English speech as utterances, on a clock at which the audio starts at `offset_s`.

    `model` is a Whisper model's Hugging Face name or its folder. The audio goes nowhere.

    >>> transcribe("voice.webm", "openai/whisper-base")
    """
    samples = decode_audio(Path(audio).expanduser())
    spans = speech_spans(samples)
    whisper, processor = _load(str(model))
    spoken = []
    for start_s, end_s in tqdm(spans, "Transcribing", unit="phrase", leave=False, delay=2):
        clip_s = max(start_s - MARGIN_S, 0)
        clip = samples[round(clip_s * RATE) : round((end_s + MARGIN_S) * RATE)].astype(np.float32)
        text, stamps = _hear(clip * (0.5 / np.abs(clip).max()), whisper, processor)
        # Sentences within a stretch are timed by their place in the text, between known times.
        inner = {at: clip_s + time_s for at, time_s in stamps.items() if 0 < at < len(text)}
        places = [0, *inner, len(text)]
        times = np.sort(np.clip([start_s, *inner.values(), end_s], start_s, end_s)) + offset_s
        for first, last in sentence_spans(text):
            span_s = np.interp([first, last], places, times).round(3).tolist()
            spoken.append(Utterance(span_s[0], span_s[1], text[first:last]))
    return tuple(spoken)


@lru_cache(maxsize=1)
def _load(name: str) -> tuple[Any, Any]:
    from transformers import AutoConfig, WhisperForConditionalGeneration, WhisperProcessor

    if load_pretrained(AutoConfig, name).model_type != "whisper":
        raise InputError(f"'{name}' is not a Whisper model. Name one such as openai/whisper-base.")
    whisper = load_pretrained(WhisperForConditionalGeneration, name).float()
    return whisper.to(best_device()).eval(), load_pretrained(WhisperProcessor, name)


def _hear(clip: np.ndarray, whisper: Any, processor: Any) -> tuple[str, dict[int, float]]:
    """The text of a clip of under 30 s, and the times that Whisper gives to places in it."""
    import torch

    settings = whisper.generation_config
    features = processor(clip, sampling_rate=RATE, return_tensors="pt").input_features
    english = {"language": "en", "task": "transcribe"} if settings.is_multilingual else {}
    with torch.inference_mode(), _quiet():
        encoded = whisper.get_encoder()(features.to(whisper.device))
        begin = torch.tensor([[settings.decoder_start_token_id]], device=whisper.device)
        first = whisper(encoder_outputs=encoded, decoder_input_ids=begin).logits[0, 0].softmax(0)
        if first[settings.no_timestamps_token_id - 1] > 0.6:  # Whisper's own "no speech" token
            return "", {}
        ids = whisper.generate(
            encoder_outputs=encoded,
            prompt_ids=processor.get_prompt_ids(VOCABULARY, return_tensors="pt").to(whisper.device),
            return_timestamps=True,
            force_unique_generate_call=True,
            max_new_tokens=16 + round(len(clip) / RATE * 10),
            **english,
        )[0].tolist()
    text, stamps = "", {}
    written = ids[ids.index(settings.decoder_start_token_id) :]
    for is_time, run in groupby(written, lambda token: token > settings.no_timestamps_token_id):
        if is_time:
            stamps[len(text)] = (next(run) - settings.no_timestamps_token_id - 1) * STAMP_S
        else:
            words = processor.decode(
                list(run), skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            text = f"{text} {words.strip()}".strip()
    return text, stamps


@contextmanager
def _quiet() -> Iterator[None]:
    """Whisper's `generate` warns about its own arguments on every call."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)

"""The text around the image tokens, and answers as ids."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from pathattn_lib.models.report_model import Span

IMAGE = "<image>"
IMAGE_ID = -200  # LLaVA's sentinel: no word, only the place of the image tokens
REPORT_QUESTION = "Write the pathology report."

# Vicuna's system text, which must match to the letter. The official scripts name the asker
# "user" in training and "human" at inference.
_VICUNA = (
    "A chat between a curious {asker} and an artificial intelligence assistant. The assistant "
    "gives helpful, detailed, and polite answers to the {asker}'s questions. USER: {message} "
)
_TURN = "ASSISTANT:"


class Prompter:
    """Vicuna's prompt, or else the tokenizer's own chat template with a short system text."""

    def __init__(self, tokenizer: Any, vicuna: bool) -> None:
        self.tokenizer = tokenizer
        self.vicuna = vicuna

    def prompt(self, question: str | None, training: bool = False) -> list[int]:
        """The ids up to the answer, with `IMAGE_ID` once among them."""
        question = question or ""
        marks = (IMAGE, *self.tokenizer.all_special_tokens)
        while mark := next((mark for mark in marks if mark in question), None):
            question = question.replace(mark, "")
        message = f"{IMAGE}\n{question.strip() or REPORT_QUESTION}"
        start = []
        if self.vicuna:
            text = _VICUNA.format(asker="user" if training else "human", message=message) + _TURN
            start = [] if self.tokenizer.bos_token_id is None else [self.tokenizer.bos_token_id]
        else:
            turns = [
                {"role": "system", "content": "You are a pathologist."},
                {"role": "user", "content": message},
            ]
            text = self.tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=True
            )
        before, after = text.split(IMAGE)  # each side alone: the whole text gives other ids
        return [*start, *self._ids(before), IMAGE_ID, *self._ids(after)]

    def answer(self, text: str) -> list[int]:
        """The ids that follow the prompt, ending with the end id."""
        lead = _TURN if self.vicuna else ""  # Vicuna's answer follows a space
        whole = self._ids(f"{lead} {text.strip()}".strip(), split_special_tokens=True)
        return [*whole[len(self._ids(lead)) :], self.tokenizer.eos_token_id]

    def decode(self, ids: Sequence[int]) -> tuple[str, list[Span]]:
        """An id spans what it adds to the text, less the space before a word."""
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        prefixes = [self.tokenizer.decode(ids[: n + 1], **options) for n in range(len(ids))]
        text = prefixes[-1].strip() if prefixes else ""
        ends = accumulate((min(len(prefix.lstrip()), len(text)) for prefix in prefixes), max)
        spans = pairwise([0, *ends])
        return text, [(end - len(text[start:end].lstrip()), end) for start, end in spans]

    def _ids(self, text: str, **options: bool) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False, **options)

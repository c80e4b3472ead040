"""WSI-LLaVA (Liang et al., 2024): pooled slide tokens in the prompt of a causal language model."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from pathattn_lib import storage
from pathattn_lib.errors import InputError
from pathattn_lib.models.report_model import (
    WEIGHTS,
    Forced,
    ReportModel,
    SlideInput,
    Span,
    first_places,
)
from pathattn_lib.models.search import search
from pathattn_lib.models.token_map import TokenMap
from pathattn_lib.models.weights import plain_weights, read_weights, weights_digest
from pathattn_lib.models.wsi_llava.checkpoints import (
    is_large,
    load_checkpoint,
    load_language_model,
)
from pathattn_lib.models.wsi_llava.prompt import IMAGE_ID, Prompter
from pathattn_lib.models.wsi_llava.writing import Writing
from pathattn_lib.pretrained import quietly, seeded
from pathattn_lib.slides.bag import Bag

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PUBLISHED_TOKENS = 576
_LANGUAGE_FOLDER = "language_model"
_SOURCE = "language_model.json"  # in its place, for a large model that is unchanged


@dataclass(frozen=True)
class WsiLlavaSettings:
    feature_width: int = 1024
    image_tokens: int = PUBLISHED_TOKENS
    max_tokens: int = 512  # of an answer
    vicuna: bool = False  # Vicuna's prompt, in place of the tokenizer's chat template
    official: bool = False  # the authors' weights, trained on their own order of tiles
    answer_ids: tuple[int, ...] = ()  # the only ids that it writes; empty for all
    order: str | None = None  # read bags in "hilbert" or "raster" order; None takes them as given

    def __post_init__(self) -> None:
        for name in ("feature_width", "image_tokens", "max_tokens"):
            if getattr(self, name) < 1:
                raise InputError(f"{name}={getattr(self, name)} is too small. Use at least 1.")


class WsiLlava(ReportModel):
    """A language model that answers questions about a slide, by self-attention to its tokens.

    >>> model = WsiLlava.from_pretrained(feature_width=384, image_tokens=64, layers=4)
    >>> model = WsiLlava.from_pretrained("checkpoints/wsi-llava-lora", base="llava-v1.5-7b")
    """

    protocol = "wsi_llava"
    lora_targets = r"language_model\..*\.(q|k|v|o|gate|up|down)_proj"
    trained_in_full = ["projector"]
    settings: WsiLlavaSettings

    def __init__(self, language_model: Any, tokenizer: Any, settings: WsiLlavaSettings) -> None:
        super().__init__(settings)
        self.language_model: Any = language_model
        self.tokenizer = tokenizer
        self._source: dict[str, Any] = {}  # where a large language model came from
        self.prompter = Prompter(tokenizer, settings.vicuna)
        width = language_model.get_input_embeddings().embedding_dim
        self.projector = nn.Sequential(
            nn.Linear(settings.feature_width, width), nn.GELU(), nn.Linear(width, width)
        )

    @classmethod
    def from_pretrained(
        cls,
        name_or_folder: str | Path = DEFAULT_MODEL,
        *,
        feature_width: int | None = None,
        image_tokens: int = PUBLISHED_TOKENS,
        layers: int | None = None,
        max_tokens: int | None = None,
        base: str | Path | None = None,
        seed: int = 0,
    ) -> Self:
        """An official checkpoint, or any Llama-like language model with a projector from `seed`.

        `layers` keeps the first layers only. `base` is the model under a LoRA or projector-only
        checkpoint, for when the one that it names is not on this machine.
        """
        found = load_checkpoint(name_or_folder, base, layers)
        settings = WsiLlavaSettings(image_tokens=image_tokens)
        if found.projector is None:
            vicuna = not found.tokenizer.chat_template
            settings = replace(settings, feature_width=feature_width or 1024, vicuna=vicuna)
        else:
            given, taken = found.projector["0.weight"].shape
            needed = found.language_model.config.hidden_size
            if feature_width not in (None, taken) or given != needed:
                raise InputError(
                    f"The projector of {name_or_folder} maps {taken} features to {given}, but "
                    f"{feature_width or taken} to {needed} is asked for. Leave feature_width out, "
                    "and use the base that it was trained with."
                )
            # The official limit is 2,048 tokens, image and prompt included.
            settings = replace(
                settings, feature_width=taken, vicuna=True, official=True, max_tokens=1400
            )
        if max_tokens is not None:
            settings = replace(settings, max_tokens=max_tokens)
        with seeded(seed):
            model = cls(found.language_model, found.tokenizer, settings)
        if found.projector is not None:
            model.projector.load_state_dict(found.projector)
        if is_large(found.language_model.config):
            name, base = (
                str(Path(place).resolve()) if place and Path(place).is_dir() else place
                for place in (name_or_folder, base)
            )
            digest = weights_digest(found.language_model)
            model._source = {"name": name, "base": base, "layers": layers, "digest": digest}
        return model.eval()

    @classmethod
    def restore(cls, folder: Path, description: dict[str, Any]) -> Self:
        stored = description["settings"]
        settings = WsiLlavaSettings(**stored | {"answer_ids": tuple(stored["answer_ids"])})
        if (folder / _SOURCE).exists():
            source = json.loads((folder / _SOURCE).read_bytes())
            found = load_checkpoint(source["name"], source["base"], source["layers"])
            if weights_digest(found.language_model) != source["digest"]:
                raise InputError(
                    f"{folder} uses the language model {source['name']}, which has changed since. "
                    f"Put the earlier one back, or name its new place in {_SOURCE}."
                )
            model = cls(found.language_model, found.tokenizer, settings)
            model._source = source
        else:
            model = cls(*load_language_model(folder / _LANGUAGE_FOLDER, dtype="auto"), settings)
        model.load_state_dict(read_weights(folder / WEIGHTS), strict=False)
        return model

    def limit_vocabulary(self, reports: Iterable[str]) -> Self:
        """From now on, write only the tokens of these reports, and little more than the longest.

        The output layer is most of the work of a model cut to a few layers, and reports use few
        of its rows. Give every report that the model will be trained on.
        """
        answers = [self.prompter.answer(report) for report in reports]
        if not answers:
            raise InputError("limit_vocabulary takes its tokens from reports. Give at least one.")
        ids = tuple(sorted({index for answer in answers for index in answer}))
        longest = min(max(map(len, answers)) + 16, self.settings.max_tokens)
        self.settings = replace(self.settings, answer_ids=ids, max_tokens=longest)
        return self

    @property
    def needs_own_order(self) -> bool:
        return self.settings.official

    def is_pooled(self, bag: Bag) -> bool:
        return len(bag) == self.settings.image_tokens == PUBLISHED_TOKENS

    def token_map(self, bag: Bag) -> TokenMap:
        """A published [576, width] bag is pooled already: its `coords` are those of its tiles."""
        if bag.coords is None or not self.is_pooled(bag):
            return super().token_map(bag)
        tiles = replace(bag, features=np.zeros((len(bag.coords), 1), np.float32))
        return TokenMap.of_runs(*self.runs(len(tiles)), tiles)

    def runs(self, patches: int) -> tuple[np.ndarray, np.ndarray]:
        tokens = self.settings.image_tokens
        edges = np.arange(tokens + 1) * patches
        return edges[:-1] // tokens, -(-edges[1:] // tokens)

    def slide_input(self, bag: Bag) -> SlideInput:
        features = self._features(self.arranged(bag))
        image = features[None, :, None].permute(0, 3, 1, 2)  # channels last: no copy
        pooled = F.adaptive_avg_pool2d(image, (self.settings.image_tokens, 1))
        return SlideInput(pooled[0, :, :, 0].T.contiguous())

    def tokenize(self, report: str) -> list[int]:
        return self.prompter.answer(report)[: self.settings.max_tokens]

    def detokenize(self, ids: Sequence[int]) -> tuple[str, list[Span]]:
        return self.prompter.decode(ids)

    def forward(
        self,
        slides: Sequence[SlideInput],
        answers: Sequence[Sequence[int]],
        questions: Sequence[str | None] | None = None,
    ) -> Forced:
        prompts = self._prompts(questions or [None] * len(slides))
        rows = [[*prompt, *answer[:-1]] for prompt, answer in zip(prompts, answers, strict=True)]
        ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.device)
        # Padding is on the right, where causal attention hides it without a mask.
        output = self.language_model.base_model(
            inputs_embeds=self._embed(ids, slides), use_cache=False
        )
        starts = torch.tensor([len(prompt) - 1 for prompt in prompts], device=self.device)
        is_answer = first_places([len(row) for row in rows], self.device)
        is_answer &= torch.arange(ids.shape[1], device=self.device) >= starts[:, None]
        targets = torch.tensor([index for answer in answers for index in answer]).to(self.device)
        return self._forced(output.last_hidden_state, is_answer, targets, ids)

    def write(
        self,
        slides: Sequence[SlideInput],
        questions: Sequence[str | None] | None = None,
        *,
        beams: int | None = None,
    ) -> list[list[int]]:
        return self._write(self._begin(slides, questions or [None] * len(slides))[0], beams)

    def write_and_replay(
        self, slides: Sequence[SlideInput], questions: Sequence[str | None], beams: int | None
    ) -> tuple[list[list[int]], Callable[[], Forced]]:
        """The replay starts from the prompt's keys, so the image tokens are read only once."""
        writing, prompts = self._begin(slides, questions)
        written = self._write(writing.copy(), beams)

        def replay() -> Forced:
            rows = [torch.tensor(answer) for answer in written]
            answers = pad_sequence(rows, batch_first=True).to(self.device)
            ids = torch.cat([prompts, answers[:, :-1]], dim=1)
            hidden = writing.read(ids[:, -answers.shape[1] :])
            is_answer = first_places([len(answer) for answer in written], self.device)
            return self._forced(hidden, is_answer, answers[is_answer], ids)

        return written, replay

    def set_gradient_checkpointing(self, on: bool) -> None:
        renamed = hasattr(self.language_model, "activation_checkpointing_enable")  # within 5.x
        name = "activation_checkpointing" if renamed else "gradient_checkpointing"
        if on:  # the reentrant kind loses gradients behind frozen embeddings
            getattr(self.language_model, f"{name}_enable")({"use_reentrant": False})
        else:
            getattr(self.language_model, f"{name}_disable")()

    def _forced(self, hidden: Tensor, is_answer: Tensor, targets: Tensor, ids: Tensor) -> Forced:
        chosen = self._score(hidden[is_answer], targets)
        log_probs = chosen.new_zeros(is_answer.shape).masked_scatter(is_answer, chosen)
        return Forced(log_probs, is_answer, ids == IMAGE_ID)

    def _begin(
        self, slides: Sequence[SlideInput], questions: Sequence[str | None]
    ) -> tuple[Writing, Tensor]:
        """A search that has read all of each prompt but its last id, and the padded prompts."""
        with self.inference():
            rows = [torch.tensor(prompt) for prompt in self._prompts(questions)]
            ids = pad_sequence(rows, batch_first=True, padding_side="left").to(self.device)
            real = first_places([len(row) - 1 for row in rows], self.device).flip(1)
            embedded = self._embed(ids[:, :-1], slides)
            return Writing(self.language_model, embedded, real, ids[:, -1:]), ids

    def _write(self, writing: Writing, beams: int | None) -> list[list[int]]:
        with self.inference():
            head = self._head()
            words = torch.tensor(
                self.settings.answer_ids or range(len(head[0])), device=self.device
            )

            def predict(ids: Tensor) -> Tensor:
                return F.linear(writing.read(ids)[:, -1], *head).float().log_softmax(dim=1)

            def advance(parents: Tensor, choices: Tensor) -> Tensor:
                writing.keep(parents)
                return predict(words[choices, None])

            found = search(
                predict(writing.first_ids),
                advance,
                end_id=int((words == self.tokenizer.eos_token_id).nonzero()),
                max_tokens=self.settings.max_tokens,
                beams=1 if beams is None else beams,
            )
        return [words[choices].tolist() for choices in found]

    def _prompts(self, questions: Sequence[str | None]) -> list[list[int]]:
        """Each prompt with its sentinel repeated once for every image token."""
        built = {}
        for question in set(questions):
            ids = self.prompter.prompt(question, self.training)
            at = ids.index(IMAGE_ID)
            built[question] = ids[:at] + [IMAGE_ID] * self.settings.image_tokens + ids[at + 1 :]
        return [built[question] for question in questions]

    def _embed(self, ids: Tensor, slides: Sequence[SlideInput]) -> Tensor:
        text = self.language_model.get_input_embeddings()(ids.clamp(min=0))
        image = self.projector(self._standardised(torch.cat([slide.values for slide in slides])))
        return text.index_put((ids == IMAGE_ID,), image.to(text.dtype))

    def _head(self, ids: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The output layer's weight and bias: the rows of `ids`, or of all that it may write."""
        head = self.language_model.get_output_embeddings()
        if ids is None and not self.settings.answer_ids:
            return head.weight, head.bias
        ids = torch.tensor(self.settings.answer_ids, device=self.device) if ids is None else ids
        return head.weight[ids], None if head.bias is None else head.bias[ids]

    def _score(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """The log-probability of each row's target, [rows]."""
        if not self.settings.answer_ids:
            logits = F.linear(hidden, *self._head()).float()
            return -F.cross_entropy(logits, targets, reduction="none")
        # A target outside the limited vocabulary competes with it, in its own row only.
        allowed = torch.tensor(self.settings.answer_ids, device=self.device)
        ids, places = torch.cat([targets, allowed]).unique(return_inverse=True)
        places = places[: len(targets)]
        competing = torch.isin(ids, allowed) | (ids == targets[:, None])
        logits = F.linear(hidden, *self._head(ids)).float().masked_fill(~competing, -torch.inf)
        return -F.cross_entropy(logits, places, reduction="none")

    def _description(self) -> dict[str, Any]:
        config = self.language_model.config.to_dict()
        for incidental in ("_name_or_path", "transformers_version", "architectures", "dtype"):
            config.pop(incidental, None)
        words = sorted(self.tokenizer.get_vocab().items())
        return {"language": storage.fingerprint(config, words, self.tokenizer.chat_template)}

    def _save_weights(self, folder: Path) -> None:
        if self._source and self._source["digest"] == weights_digest(self.language_model):
            (folder / _SOURCE).write_text(json.dumps(self._source, indent=1), encoding="utf-8")
        else:
            language = dict(plain_weights(self.language_model))
            with quietly():
                self.language_model.save_pretrained(folder / _LANGUAGE_FOLDER, state_dict=language)
            self.tokenizer.save_pretrained(folder / _LANGUAGE_FOLDER)
        own = dict(plain_weights(self.projector, "projector."))
        save_file(own | dict(self.named_buffers(recurse=False)), folder / WEIGHTS)

"""HistGen (Guo et al., 2024), at any size, batched, and able to load the authors' weights."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pathattn_lib.errors import InputError
from pathattn_lib.models.histgen.decoder import Decoder, Writing
from pathattn_lib.models.histgen.encoder import Encoder
from pathattn_lib.models.histgen.layers import KeysValues, Memory
from pathattn_lib.models.histgen.official import official_order, read_official
from pathattn_lib.models.histgen.official_vocabularies import (
    MedicalVocabulary,
    WordVocabulary,
    fitting_vocabulary,
)
from pathattn_lib.models.histgen.settings import SMALL, HistGenSettings
from pathattn_lib.models.histgen.vocabulary import ReportVocabulary, Vocabulary
from pathattn_lib.models.report_model import (
    WEIGHTS,
    Forced,
    ReportModel,
    SlideInput,
    Span,
    first_places,
)
from pathattn_lib.models.search import search
from pathattn_lib.models.weights import plain_weights, read_weights
from pathattn_lib.pretrained import seeded
from pathattn_lib.slides.bag import Bag

_VOCABULARIES: dict[str, type[Vocabulary]] = {
    "report": ReportVocabulary,
    "word": WordVocabulary,
    "medical": MedicalVocabulary,
}


class HistGen(ReportModel):
    """A report generator whose decoder cross-attends to regions of consecutive patches.

    It writes a report and nothing else, so it ignores questions.

    >>> model = HistGen.untrained(reports, feature_width=384)
    >>> model = HistGen.from_official("model_best.pth", annotations="annotation.json")
    """

    protocol = "histgen"
    lora_targets = r"decoder\.layers\.\d+\.\w+\.(query|key|value|output|up|down)"
    trained_in_full = []
    encoder_parts = ("encoder.mapping", "encoder.embedding", "encoder.pool_output")
    settings: HistGenSettings

    def __init__(self, settings: HistGenSettings, vocabulary: Vocabulary | None = None) -> None:
        super().__init__(settings)
        self.vocabulary = vocabulary
        self.start_id = vocabulary.start_id if vocabulary else 0
        self.end_id = vocabulary.end_id if vocabulary else 0
        self.memory = Memory(settings)
        self.encoder = Encoder(settings)
        self.decoder = Decoder(settings)

    @classmethod
    def untrained(
        cls,
        reports: Iterable[str],
        feature_width: int,
        *,
        full_size: bool = False,
        min_count: int = 1,
        seed: int = 0,
        **settings: Any,
    ) -> Self:
        """Weights drawn from `seed`, and the words seen `min_count` times in `reports`.

        The model is small enough for a CPU unless `full_size`. Any field of `HistGenSettings`
        can be set. By default it writes a little more than the longest report, up to 512 tokens.
        """
        reports = list(reports)
        longest = max((len(ReportVocabulary.split(report)) for report in reports), default=0)
        if not longest:
            raise InputError("A new HistGen takes its words from reports. Give at least one.")
        vocabulary = ReportVocabulary.from_reports(reports, min_count)
        chosen = {**({} if full_size else SMALL), "max_tokens": min(longest + 16, 512), **settings}
        if "memory_rows" in settings and "top_k" not in settings:
            chosen["top_k"] = min(chosen["memory_rows"], chosen.get("top_k", HistGenSettings.top_k))
        with seeded(seed):
            return cls(HistGenSettings(feature_width, len(vocabulary.words), **chosen), vocabulary)

    @classmethod
    def from_official(
        cls,
        path: str | Path,
        heads: int = 8,
        top_k: int = 512,
        prototypes: int = 512,
        annotations: str | Path | None = None,
        *,
        min_count: int = 10,
        region_size: int | None = None,
        **settings: Any,
    ) -> Self:
        """Load the authors' `model_best.pth`, or the same keys as safetensors.

        A checkpoint does not record `heads`, `top_k`, `prototypes` or the vocabulary; the defaults
        are the training script's. Text needs the `annotations` file that it was trained with.
        """
        weights, shapes = read_official(Path(path), region_size)
        chosen = {**shapes, "official_order": True, **settings}
        built = HistGenSettings(heads=heads, top_k=top_k, prototypes=prototypes, **chosen)
        vocabulary = None
        if annotations is not None:
            vocabulary = fitting_vocabulary(Path(annotations), built.vocabulary_size, min_count)
        model = cls(built, vocabulary)
        try:
            missing = model.load_state_dict(weights | dict(model.named_buffers()), strict=False)[0]
        except RuntimeError as error:
            raise InputError(f"The shapes in {path} disagree with each other. {error}") from error
        if missing:
            raise InputError(
                f"{path} has no weights for {missing[0]} ({len(missing)} missing in all). "
                "Give the whole checkpoint."
            )
        return model.eval()

    @classmethod
    def restore(cls, folder: Path, description: dict[str, Any]) -> Self:
        kind = description["vocabulary"]
        vocabulary = _VOCABULARIES[kind](description["words"]) if kind else None
        model = cls(HistGenSettings(**description["settings"]), vocabulary)
        model.load_state_dict(read_weights(folder / WEIGHTS))
        return model

    @property
    def needs_own_order(self) -> bool:
        return self.settings.official_order

    def reading_order(self, bag: Bag) -> np.ndarray | None:
        return official_order(bag) if self.settings.official_order else super().reading_order(bag)

    def runs(self, patches: int) -> tuple[np.ndarray, np.ndarray]:
        starts = np.arange(0, patches, self.settings.region_patches)
        return starts, np.minimum(starts + self.settings.region_patches, patches)

    def slide_input(self, bag: Bag) -> SlideInput:
        slide = SlideInput(self._features(self.arranged(bag)))
        if any(p.requires_grad for p in chain(self.encoder.parameters(), self.memory.parameters())):
            return slide
        with self.inference(), torch.autocast(self.device.type, enabled=False):
            regions, _ = self._regions([slide], self.memory.contents())
        return SlideInput(regions[0].cpu(), encoded=True)

    def tokenize(self, report: str) -> list[int]:
        return self._words().encode(report)[1 : self.settings.max_tokens]

    def detokenize(self, ids: Sequence[int]) -> tuple[str, list[Span]]:
        return self._words().decode(ids)

    def log_probs(self, features: ArrayLike | Tensor, ids: ArrayLike | Tensor) -> Tensor:
        """Teacher-forced [len(ids) - 1, vocabulary]. `ids` begin with the start id."""
        slide = SlideInput(self._checked(features, "The features"))
        inputs = torch.as_tensor(ids, dtype=torch.long, device=self.device)[None, :-1]
        return self._decode([slide], inputs)[0][0]

    def forward(
        self,
        slides: Sequence[SlideInput],
        answers: Sequence[Sequence[int]],
        questions: Sequence[str | None] | None = None,
    ) -> Forced:
        rows = [torch.tensor([self.start_id, *answer]) for answer in answers]
        ids = pad_sequence(rows, batch_first=True).to(self.device)
        log_probs, is_region = self._decode(slides, ids[:, :-1])
        is_answer = first_places([len(answer) for answer in answers], self.device)
        chosen = log_probs.gather(2, ids[:, 1:, None]).squeeze(2)
        return Forced(chosen * is_answer, is_answer, is_region)

    def write(
        self,
        slides: Sequence[SlideInput],
        questions: Sequence[str | None] | None = None,
        *,
        beams: int | None = None,
    ) -> list[list[int]]:
        beams = self.settings.beams if beams is None else beams
        start, end = (0, 0) if self.settings.search_from_zero else (self.start_id, self.end_id)
        with self.inference():
            contents = self.memory.contents()
            writing = Writing(self.decoder, *self._regions(slides, contents), self.memory, contents)
            rows = torch.arange(len(slides), device=self.device)
            found = search(
                writing.advance(rows, torch.full_like(rows, start)),
                writing.advance,
                end_id=end,
                max_tokens=self.settings.max_tokens,
                beams=beams,
                penalise_trigrams=self.settings.penalise_trigrams and beams == 1,
            )
        return [ids[: ids.index(self.end_id) + 1] if self.end_id in ids else ids for ids in found]

    def set_gradient_checkpointing(self, on: bool) -> None:
        self.encoder.recompute = self.decoder.recompute = on

    def _decode(self, slides: Sequence[SlideInput], ids: Tensor) -> tuple[Tensor, Tensor]:
        contents = self.memory.contents()
        regions, is_region = self._regions(slides, contents)
        return self.decoder(ids, regions, is_region, self.memory, contents), is_region

    def _regions(self, slides: Sequence[SlideInput], contents: KeysValues) -> tuple[Tensor, Tensor]:
        """Region tokens [slides, most regions, width], and which of them exist."""
        raw = [slide.values for slide in slides if not slide.encoded]
        encoded = []
        if raw:
            features = self._standardised(torch.cat(raw))
            encoded += self.encoder(features, [len(rows) for rows in raw], self.memory, contents)
        tokens = [s.values.to(self.device) if s.encoded else encoded.pop(0).float() for s in slides]
        is_region = first_places([len(rows) for rows in tokens], self.device)
        return pad_sequence(tokens, batch_first=True), is_region

    def _words(self) -> Vocabulary:
        if self.vocabulary is None:
            raise InputError(
                "This HistGen has no vocabulary, because an official checkpoint holds none. Load "
                "it with annotations=, the annotation file that it was trained with."
            )
        return self.vocabulary

    def _description(self) -> dict[str, Any]:
        if self.vocabulary is None:
            return {"vocabulary": None}
        return {"vocabulary": self.vocabulary.kind, "words": self.vocabulary.words}

    def _save_weights(self, folder: Path) -> None:
        save_file(dict(plain_weights(self)), folder / WEIGHTS)

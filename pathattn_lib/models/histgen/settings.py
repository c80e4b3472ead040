"""HistGen's dimensions: those of its authors' training script, and a small set for a CPU."""

from dataclasses import dataclass
from typing import Any

from pathattn_lib.errors import InputError


@dataclass(frozen=True)
class HistGenSettings:
    """The defaults are the official model's. Comments give the official option names."""

    feature_width: int = 1024
    vocabulary_size: int = 4676
    mapping_width: int = 2048  # d_vf
    width: int = 512  # d_model
    feed_forward_width: int = 512  # d_ff
    heads: int = 8
    layers: int = 3  # of the decoder; the encoder always has two
    region_patches: int = 95  # region_size - 1, since the last slot holds the global token
    prototypes: int = 512
    memory_rows: int = 2048  # cmm_size
    top_k: int = 512  # memory rows that a read keeps
    max_tokens: int = 100  # max_seq_length
    dropout: float = 0.1  # after positions, inside feed-forwards and on residual branches
    attention_dropout: float = 0.1
    embedding_dropout: float = 0.5  # drop_prob_lm
    beams: int = 3
    penalise_trigrams: bool = False  # block_trigrams, which acts on greedy decoding only
    official_order: bool = False  # put Hilbert-ordered bags in the order of CLAM's files
    search_from_zero: bool = False  # start and end a search at id 0, whatever the tokenizer
    order: str | None = None  # read bags in "hilbert" or "raster" order; None takes them as given

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if type(value) is int and value < 1 and not name.endswith("dropout"):
                raise InputError(f"{name}={value} is too small. It must be at least 1.")
            if name.endswith("dropout") and not 0 <= value < 1:
                raise InputError(f"{name}={value} is no dropout rate. Use 0 up to, not with, 1.")
        if self.width % self.heads or self.width % 2:
            raise InputError(
                f"A width of {self.width} does not suit heads={self.heads}. "
                "It must be even, and a multiple of the number of heads."
            )
        if self.top_k > self.memory_rows:
            raise InputError(
                f"top_k={self.top_k}, but the memory has only {self.memory_rows} rows. "
                "Pass the top_k that the model was trained with."
            )


# Reads keep the whole memory and attention has no dropout, so every attention stays fused.
SMALL: dict[str, Any] = {
    "mapping_width": 128,
    "width": 128,
    "feed_forward_width": 128,
    "heads": 4,
    "layers": 2,
    "region_patches": 4,
    "prototypes": 16,
    "memory_rows": 32,
    "top_k": 32,
    "dropout": 0.1,
    "attention_dropout": 0.0,
    "embedding_dropout": 0.1,
}

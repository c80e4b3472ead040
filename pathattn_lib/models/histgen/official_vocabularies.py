"""The two tokenizers that official checkpoints were trained with, faults included.

A checkpoint holds no vocabulary. It is rebuilt from the training reports of the annotation file.
"""

import json
import re
from pathlib import Path

from pathattn_lib.errors import InputError
from pathattn_lib.models.histgen.vocabulary import PADDING, UNKNOWN, Vocabulary


class WordVocabulary(Vocabulary):
    """Lower-case words, the official default until December 2024. "3+4=7" becomes "347"."""

    kind = "word"

    @staticmethod
    def clean(report: str) -> str:
        replacements = [
            ("\n", " "),
            *[("  ", " ")] * 6,
            *[("..", ".")] * 8,
            ("1. ", ""),
            *[(f". {n}. ", ". ") for n in "2345"],
            *[(f" {n}. ", ". ") for n in "2345"],
        ]
        for old, new in replacements:
            report = report.replace(old, new)
        pieces = (re.sub(r"""["/\\']""", "", part) for part in report.strip().lower().split(". "))
        pieces = (re.sub(r"[!%&()*+,.:;<=>?@\[\]^_{}]", "", part.strip()) for part in pieces)
        return " . ".join(pieces) + " ."

    @classmethod
    def split(cls, report: str) -> list[str]:
        return cls.clean(report).split()


_TERMS = (
    "% %, cm, cm. mm, mm. acute adenocarcinoma adult anaplastic astrocytomas benign carcinoma "
    "cataractous cervix chronic cyst diffuse dome-shaped endometrium fallopian flap focal "
    "granuloma invasive lesion lymph lymphoma malignant mass metastasis metastatic mild moderate "
    "myometrium neoplasm nodes nodule ovaries ovary parametria parametrium polyp prophylactic "
    "sarcoma scars serosa severe tubes tumor uterus vagina vulva"
)
_LARGEST = {"%": 99, "cm": 50, "mm": 100, "th": 100}
ALWAYS_INCLUDED = frozenset(
    _TERMS.split()
    + [f"{n / 10:.1f}{unit}" for n in range(100) for unit in ("", "%", "cm", "mm")]
    + [f"{n}{unit}" for unit, largest in _LARGEST.items() for n in range(1, largest + 1)]
)


class MedicalVocabulary(Vocabulary):
    """Case-preserving words, the official default since then. "3+4=7" becomes "3 4 7"."""

    kind = "medical"
    start_id = 1
    end_id = 2

    @staticmethod
    def clean(report: str) -> str:
        for pattern, new in (
            (r"_+", " "),
            (r"\n\s*\n", "\n"),
            (r" +", " "),
            (r"\.(?!\d)", ". "),
            (r"\.+", "."),
            (r"(\D),(\D)", r"\1, \2"),
            (r"([.,;:])\1+", r"\1"),
        ):
            report = re.sub(pattern, new, report)
        pieces = []
        for piece in re.split(r"(?<=\.)\s+", report.strip()):
            piece = re.sub(r"[^a-zA-Z0-9\s.,;:()-]", " ", piece)
            if piece := " ".join(re.sub(r"(\d)\s+(mm|cm|ml|cc)", r"\1\2", piece).split()):
                pieces.append(piece.rstrip("."))
        return re.sub(r"\.+", ".", ". ".join(pieces) + ".") if pieces else ""

    @classmethod
    def split(cls, report: str) -> list[str]:
        words: list[str] = []
        for word in cls._counted(report):
            measure = re.fullmatch(r"\d+(?:\.\d*)?(?:mm|cm|ml|cc)?", word)
            words += [word] if measure else re.findall(r"\d+\.?\d*|\D+", word)
        return words

    @classmethod
    def _counted(cls, report: str) -> list[str]:
        return cls.clean(report).split()

    @staticmethod
    def _arrange(words: set[str]) -> list[str]:
        # The embedding's last row belongs to no word.
        return [PADDING, "<bos>", "<eos>", UNKNOWN, *sorted(words | ALWAYS_INCLUDED), ""]

    @staticmethod
    def _spaced(previous: str, word: str) -> bool:
        return word not in ".,;:"


def fitting_vocabulary(annotations: Path, rows: int, min_count: int) -> Vocabulary:
    """The official vocabulary of this annotation file that has as many rows as the checkpoint."""
    try:
        reports = [item["report"] for item in json.loads(annotations.read_bytes())["train"]]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"Cannot read training reports from {annotations} ({error!r}). Give HistGen's "
            'annotation file: JSON with a "train" list whose items each have a "report".'
        ) from error
    if not all(isinstance(report, str) for report in reports):
        raise InputError(f"A training report in {annotations} is not text. Use the original file.")
    built = [kind.from_reports(reports, min_count) for kind in (MedicalVocabulary, WordVocabulary)]
    for vocabulary in built:
        if len(vocabulary.words) == rows:
            return vocabulary
    sizes = " and ".join(f"{len(found.words)} ({found.kind})" for found in built)
    raise InputError(
        f"The checkpoint has {rows} embedding rows, but with min_count={min_count} the "
        f"tokenizers give {sizes} on {annotations}. Use the complete annotation file that the "
        "model was trained with, not a subset, and its threshold as min_count."
    )

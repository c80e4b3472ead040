"""Word-level tokenizers: what they share, and our own, which keeps "3+4" as one word."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

from pathattn_lib.models.report_model import Span

UNKNOWN = "<unk>"
PADDING = "<pad>"


class Vocabulary(ABC):
    """`words[id]` for every row of the embedding."""

    kind: ClassVar[str]
    start_id: ClassVar[int] = 0
    end_id: ClassVar[int] = 0

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.ids = {word: index for index, word in enumerate(words)}

    @classmethod
    def from_reports(cls, reports: Iterable[str], min_count: int) -> Self:
        counts = Counter(word for report in reports for word in cls._counted(report))
        return cls(cls._arrange({word for word, count in counts.items() if count >= min_count}))

    def encode(self, report: str) -> list[int]:
        """The start id, the report's ids and the end id."""
        ids = (self.ids.get(word, self.ids[UNKNOWN]) for word in self.split(report))
        return [self.start_id, *ids, self.end_id]

    def decode(self, ids: Sequence[int]) -> tuple[str, list[Span]]:
        """The text up to the first end id, and every id's characters in it."""
        text, previous, ended = "", "", False
        spans = []
        for index in ids:
            ended = ended or index == self.end_id
            word = "" if ended or index in (0, self.start_id) else self.words[index]
            if word:
                text += " " if previous and self._spaced(previous, word) else ""
                previous = word
            spans.append((len(text), len(text) + len(word)))
            text += word
        return text, spans

    @classmethod
    @abstractmethod
    def split(cls, report: str) -> list[str]: ...

    @classmethod
    def _counted(cls, report: str) -> list[str]:
        return cls.split(report)

    @staticmethod
    def _arrange(words: set[str]) -> list[str]:
        return [PADDING, *sorted(words | {UNKNOWN})]

    @staticmethod
    def _spaced(previous: str, word: str) -> bool:
        return True


class ReportVocabulary(Vocabulary):
    """Keeps case, punctuation and line breaks, so that what the model writes reads as a report.

    >>> ReportVocabulary.split("Gleason 3 + 4 = 7.")
    ['Gleason', '3+4', '=', '7', '.']
    """

    kind = "report"
    _WORD = re.compile(
        r"[1-5] ?\+ ?[1-5]"  # a pair of Gleason patterns
        r"|\d+(?:\.\d+)+"  # a decimal
        r"|\w+(?:[-'’]\w+)*"
        r"|[^ ]"  # a mark, or a line break
    )

    @classmethod
    def split(cls, report: str) -> list[str]:
        lines = (" ".join(line.split()) for line in report.splitlines())
        text = "\n".join(line for line in lines if line)
        return [word.replace(" ", "") for word in cls._WORD.findall(text)]

    @staticmethod
    def _spaced(previous: str, word: str) -> bool:
        return previous not in set("([/=<>\n") and word not in set(".,;:!?)]%/=\n")

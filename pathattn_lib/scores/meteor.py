"""METEOR twice: with exact and stem matches, which needs nothing, and the official 1.5."""

import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from importlib import resources, util

import numpy as np
from nltk.stem.porter import PorterStemmer

from pathattn_lib.errors import InputError, PathattnError
from pathattn_lib.scores.metric import Metric

# METEOR 1.5 for English: the weights of exact, stem, synonym and paraphrase matches, and the
# parameters of its ranking task.
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75


def exact_stem_meteor(generated: list[list[str]], references: list[list[str]]) -> np.ndarray:
    """NLTK's METEOR of each pair of token lists, without its WordNet synonym stage."""
    stages = (str.lower, cache(PorterStemmer().stem))
    return np.array([_score(*pair, stages) for pair in zip(generated, references, strict=True)])


def _score(ours: list[str], theirs: list[str], stages: tuple[Callable[[str], str], ...]) -> float:
    partner: dict[int, int] = {}
    for form in stages:
        taken = set(partner.values())
        free = defaultdict(list)
        for j, word in enumerate(theirs):
            if j not in taken:
                free[form(word)].append(j)
        for i in reversed(range(len(ours))):
            if i not in partner and (places := free.get(form(ours[i]))):
                partner[i] = places.pop()
    if not partner:
        return 0.0
    chunks = sum(partner.get(i - 1) != j - 1 for i, j in partner.items())
    f_mean = len(partner) / (0.9 * len(theirs) + 0.1 * len(ours))
    return f_mean * (1 - 0.5 * (chunks / len(partner)) ** 3)


def official_meteor(generated: list[str], references: list[str]) -> Metric:
    """METEOR 1.5 (`-l en -norm`) of the corpus, from the Java program's counts for each pair."""
    java = shutil.which("java")
    if java is None or util.find_spec("pycocoevalcap") is None:
        raise InputError(
            "METEOR 1.5 needs Java on the PATH and `pip install pycocoevalcap`. "
            "Without official_meteor=True you get meteor_exact_stem, which needs neither."
        )
    jar = resources.files("pycocoevalcap") / "meteor" / "meteor-1.5.jar"
    requests = "".join(
        f"SCORE ||| {_one_field(reference)} ||| {_one_field(text)}\n"
        for text, reference in zip(generated, references, strict=True)
    )
    options = ["-", "-", "-stdio", "-l", "en", "-norm"]
    done = subprocess.run(
        [java, "-Xmx2G", "-Dfile.encoding=UTF-8", "-jar", str(jar), *options],
        input=requests,
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        raise PathattnError(f"METEOR 1.5 failed under {java}: {done.stderr.strip()[-500:]}")
    counts = np.loadtxt(done.stdout.splitlines(), ndmin=2)
    identical = (counts[:, 21:] == counts[:, :2]).all(axis=1) & (counts[:, 20] == 1)
    counts[identical, 20] = 0  # a report that matches in one piece adds no fragmentation
    return Metric(counts, _pooled, np.ones(len(counts), dtype=bool))


def _one_field(text: str) -> str:
    return " ".join(text.replace("|||", " ").split())


def _pooled(counts: np.ndarray) -> np.ndarray:
    """The score of summed counts [..., 23].

    They are, each for (generated, reference): words, function words, and per stage the matched
    content and function words; then the chunks, and the matched words of both sides.
    """
    words, function = counts[..., :2], counts[..., 2:4]
    matched = counts[..., 4:20].reshape(*counts.shape[:-1], 4, 2, 2)
    gained = np.einsum("...skd,s,k->...d", matched, _STAGE_WEIGHTS, [_DELTA, 1 - _DELTA])
    with np.errstate(divide="ignore", invalid="ignore"):
        share = gained / (_DELTA * (words - function) + (1 - _DELTA) * function)
        f_mean = 1 / ((1 - _ALPHA) / share[..., 0] + _ALPHA / share[..., 1])
        fragmentation = counts[..., 20] / counts[..., 21:].mean(axis=-1)
    return np.nan_to_num(f_mean * (1 - _GAMMA * fragmentation**_BETA))

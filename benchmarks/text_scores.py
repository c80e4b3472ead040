"""Text scores of 1,000 pairs of real reports, against pycocoevalcap in the same run."""

import time

import numpy as np
from extraction import real_reports
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.rouge.rouge import Rouge

from pathattn_lib.scores.text import text_scores

PAIRS = 1000


def main() -> None:
    if (reports := real_reports()) is None:
        return
    drawn = np.random.default_rng(0).choice(reports.text.to_numpy(), (2, PAIRS)).tolist()
    for title, words in (("cut to 100 words, as HistGen's", 100), ("whole", None)):
        generated, references = (
            [" ".join(text.split(" ")[:words]) for text in side] for side in drawn
        )
        sides = [{i: [text] for i, text in enumerate(side)} for side in (references, generated)]
        start = time.process_time()
        expected = [*Bleu(4).compute_score(*sides, verbose=0)[0], Rouge().compute_score(*sides)[0]]
        middle = time.process_time()
        scores = text_scores(generated, references)
        peer_s, our_s = middle - start, time.process_time() - middle
        del scores["meteor_exact_stem"]
        np.testing.assert_allclose(list(scores.values()), expected, rtol=0, atol=1e-9)
        print(
            f"{PAIRS} pairs, {title}: pycocoevalcap's BLEU and ROUGE-L {peer_s:.2f} s; "
            f"ours, METEOR included, {our_s:.2f} s; {peer_s / our_s:.1f}x, equal to 1e-9"
        )


if __name__ == "__main__":
    main()

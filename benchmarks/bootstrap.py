"""1,000 bootstrap draws of a results table: 5 arms, 5 seeds and 20 metrics.

The baseline takes each resample's mean in a loop. It runs on one figure and is scaled to 100.
"""

import time

import numpy as np

from pathattn_lib.scores.metric import Metric
from pathattn_lib.scores.table import ArmScores, score_table

ARMS, SEEDS, METRICS, DRAWS = 5, 5, 20, 1000


def in_a_loop(values: np.ndarray) -> np.ndarray:
    random = np.random.default_rng(0)
    seeds, patients = values.shape
    means = [
        values[random.integers(seeds, size=seeds)][
            :, random.integers(patients, size=patients)
        ].mean()
        for _ in range(DRAWS)
    ]
    return np.percentile(means, [2.5, 97.5])


def main() -> None:
    random = np.random.default_rng(0)
    for cases in (120, 1200):
        patients = [f"patient {case}" for case in range(cases)]
        values = random.normal(size=cases) + 0.2 * random.normal(size=(ARMS, METRICS, SEEDS, cases))
        scores = [
            ArmScores(
                f"arm {arm}",
                seed,
                patients,
                {f"m{index}": Metric.mean(each[seed]) for index, each in enumerate(values[arm])},
            )
            for arm in range(ARMS)
            for seed in range(SEEDS)
        ]
        start = time.process_time()
        table = score_table(scores, draws=DRAWS)
        middle = time.process_time()
        plain = in_a_loop(values[0, 0])
        ours_s, loop_s = middle - start, (time.process_time() - middle) * ARMS * METRICS
        ours = table.frame.loc[0, ["low", "high"]].to_numpy(float)
        assert np.allclose(ours, plain, atol=0.15 * np.ptp(plain))
        print(
            f"{cases:5} patients: {ours_s:.2f} CPU s (target 2 s); a loop {loop_s:.1f} s, "
            f"{loop_s / ours_s:.0f}x; the intervals agree"
        )


if __name__ == "__main__":
    main()

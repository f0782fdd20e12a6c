"""Whether the audit's intervals cover the truth, and how often it reports a gap that is not there.

Each simulated woman has one to three exams, whose readings and errors are correlated.
"""

import numpy as np
import pandas as pd
from scipy.special import softmax

from mammokit.audit.analysis import analyse
from mammokit.audit.density.readings import DensityReadings
from mammokit.audit.exams import Exams
from mammokit.audit.settings import Uncertainty
from mammokit.core.runner import run

TRIALS = 1000
THRESHOLDS = np.array([-1.28, 0.05, 1.28])
METHODS = {
    "score, by woman (default)": {},
    "percentile, by woman": {"interval": "percentile"},
    "pivotal, by exam (the paper's)": {"interval": "pivotal", "resample_by": "exam"},
}


def simulate(women, seed):
    random = np.random.default_rng([women, seed])
    woman = np.arange(women).repeat(random.integers(1, 4, women))
    density = random.normal(size=women)[woman]
    read, seen = (
        density + random.normal(0, 0.25, women)[woman] + random.normal(0, 0.12, len(woman))
        for _ in range(2)
    )
    logits = np.cumsum(np.c_[np.zeros(len(seen)), 5 * (seen[:, None] - THRESHOLDS)], axis=1)
    return pd.Series(woman), DensityReadings.of(
        THRESHOLDS.searchsorted(read), softmax(logits, axis=1)
    )


def limits(trial):
    women, seed, method = trial
    patients, readings = simulate(women, seed)
    exams = Exams(pd.DataFrame(index=patients.index), patients)
    metrics = analyse(exams, {"": readings}, Uncertainty(resamples=500, **METHODS[method])).metrics
    return metrics[["metric", "lower", "upper"]]


def reports_a_gap(seed):
    patients, readings = simulate(400, seed)
    groups = pd.DataFrame({"size": pd.cut(patients, [-1, 24, 64, 164, 400]), "half": patients % 2})
    analysis = analyse(
        Exams(groups.astype(str), patients), {"": readings}, Uncertainty(resamples=500)
    )
    return bool((analysis.comparisons["p_adjusted"] < 0.05).any())


if __name__ == "__main__":
    truth = pd.Series(simulate(500_000, 0)[1].values()).drop("off_by_two")
    rows = {}
    for method in METHODS:
        for women in (15, 40, 200):
            trials = [(women, seed, method) for seed in range(TRIALS)]
            found = pd.concat(result.value for result in run(limits, trials, label=method)).dropna()
            true = found["metric"].map(truth)
            covered = (found["lower"] <= true) & (true <= found["upper"])
            rows[method, women] = covered.groupby(found["metric"]).mean().reindex(truth.index)
    print("Coverage, among the intervals given:")
    print(pd.DataFrame(rows).T.map("{:.1%}".format, na_action="ignore").to_string())
    gaps = [result.value for result in run(reports_a_gap, range(TRIALS), label="No true gap")]
    print(f"Audits of 400 women in six groups that report a gap: {np.mean(gaps):.1%}")

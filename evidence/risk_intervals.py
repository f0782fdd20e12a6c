"""Whether the risk audit's intervals cover the truth, and its gaps are real.

A woman has one to three yearly exams, a constant hazard, and leaves at a random time. The model
knows her hazard imperfectly, and is a little too extreme. The truth is a million women's figure.
"""

import numpy as np
import pandas as pd

from mammokit.audit.analysis import analyse
from mammokit.audit.exams import Exams
from mammokit.audit.risk.readings import RiskReadings
from mammokit.audit.settings import Uncertainty
from mammokit.core.runner import run

TRIALS = 1000
WOMEN_PER_CASE = 15


def simulate(women, seed):
    random = np.random.default_rng([women, seed])
    level = random.normal(0, 0.8, women)
    cancer, leaves = random.exponential(np.exp(-level) / 0.011), random.uniform(1, 12, women)
    woman, visit = np.nonzero(np.arange(3) < random.integers(1, 4, women)[:, None])
    time = np.minimum(cancer, leaves)[woman] - visit
    woman, time = woman[time > 0], time[time > 0]
    seen = (level + random.normal(0, 0.3, women))[woman] + random.normal(0, 0.2, len(woman))
    risks = {5: -np.expm1(-0.055 * np.exp(seen))}
    return pd.Series(woman), RiskReadings(time, (cancer < leaves)[woman], risks, 0.08)


def figures(trial, resamples=400):
    women, readings = simulate(*trial)
    settings = Uncertainty(resamples=resamples, seed=trial[1], workers=1)
    metrics = analyse(Exams(women.to_frame()[[]], women), {"": readings}, settings).metrics
    return metrics.set_index("metric")[["estimate", "lower", "upper"]]


def reports_a_gap(seed):
    women, readings = simulate(300 * WOMEN_PER_CASE, seed)
    groups = pd.DataFrame(
        {"size": pd.cut(women % 100, [-1, 9, 29, 59, 99]), "half": women // 100 % 2}
    )
    exams, settings = (
        Exams(groups.astype(str), women),
        Uncertainty(resamples=400, seed=seed, workers=1),
    )
    ranked = RiskReadings(readings.time, readings.event, readings.risks, ranking_only=True)
    return bool((analyse(exams, {"": ranked}, settings).comparisons["p_adjusted"] < 0.05).any())


if __name__ == "__main__":
    truth, rows = figures((1_000_000, 0), 20)["estimate"].dropna(), {}
    for cases in (10, 30, 100):
        trials = [(cases * WOMEN_PER_CASE, seed) for seed in range(TRIALS)]
        found = pd.concat(result.value for result in run(figures, trials, label=None)).dropna()
        true = truth[found.index]
        rows[cases] = ((found["lower"] <= true) & (true <= found["upper"])).groupby(level=0).mean()
    print("Coverage, among the intervals given, by the usual number of women with cancer:")
    print(pd.DataFrame(rows).map("{:.1%}".format).to_string(), flush=True)
    gaps = [result.value for result in run(reports_a_gap, range(TRIALS), label=None)]
    print(f"Audits of 4,500 women in six groups that report a gap: {np.mean(gaps):.1%}")

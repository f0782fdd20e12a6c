"""Whether the detection audit's intervals cover the truth, and its gaps are real.

Scores are normal, and half of their variance is shared by a woman's exams. A woman has one to four
exams; if she has cancer, it is in her last one or two.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import norm

from mammokit.audit.analysis import analyse
from mammokit.audit.detection.readings import DetectionReadings
from mammokit.audit.exams import Exams
from mammokit.audit.settings import Uncertainty
from mammokit.core.runner import run

TRIALS = 1000
GRID = list(product((0.7, 0.82, 0.93), (0.6, 0.8, 0.95)))  # AUC and sensitivity
METRICS = ["auc", "sensitivity", "specificity", "ppv"]
METHODS = {
    "score, by woman (default)": {},
    "percentile, by woman": {"interval": "percentile"},
    "percentile, by exam (the paper's)": {"interval": "percentile", "resample_by": "exam"},
}
HEALTHY_PER_CASE = 10
GROUPS = {
    "race": (0.46, 0.43, 0.07, 0.04),
    "age": (0.23, 0.68, 0.09),
    "density": (0.11, 0.41, 0.42, 0.06),
}
# Lower scores that make a gap in AUC of about four standard errors, in a large and a small group.
SHIFTS = {("race", "0"): 0.455, ("density", "0"): 0.75}


def simulate(cases, random):
    """Each exam's woman, whether it has cancer, and its score were it not to."""
    # Women come until that many have cancer, so the prevalence is random, as it is in a hospital.
    women = cases + random.negative_binomial(cases, 1 / (1 + HEALTHY_PER_CASE))
    with_cancer = np.where(np.arange(women) < cases, random.integers(1, 3, women), 0)
    exams = np.maximum(random.integers(1, 5, women), with_cancer)
    woman = np.arange(women).repeat(exams)
    positive = np.cumsum(exams)[woman] - np.arange(len(woman)) <= with_cancer[woman]
    noise = (random.normal(size=women)[woman] + random.normal(size=len(woman))) / np.sqrt(2)
    return woman, positive, noise


def model(positive, noise, auc, sensitivity, shift=0):
    separation = np.sqrt(2) * norm.ppf(auc)
    score = noise + (separation - shift) * positive
    return DetectionReadings(positive, score, score >= separation - norm.ppf(sensitivity))


def truth(auc, sensitivity):
    specificity = norm.cdf(np.sqrt(2) * norm.ppf(auc) - norm.ppf(sensitivity))
    # A woman with cancer has 1.5 exams with it, of 2.625; the others have 2.5 exams.
    found, alarms = 1.5 * sensitivity, (1.125 + 2.5 * HEALTHY_PER_CASE) * (1 - specificity)
    return auc, sensitivity, specificity, found / (found + alarms)


def covers(trial):
    cases, method, seed = trial
    woman, positive, noise = simulate(cases, np.random.default_rng([cases, seed]))
    models = {str(cell): model(positive, noise, *cell) for cell in GRID}
    settings = Uncertainty(resamples=400, seed=seed, workers=1, **METHODS[method])
    analysis = analyse(Exams(pd.DataFrame(index=woman), pd.Series(woman)), models, settings)
    return [
        [
            # No interval at all is a miss.
            analysis.overall(str(cell))[metric]["lower"]
            <= true
            <= analysis.overall(str(cell))[metric]["upper"]
            for metric, true in zip(METRICS, truth(*cell), strict=True)
        ]
        for cell in GRID
    ]


def tests(trial):
    """An audit of 400 women with cancer in 11 groups, whose cancers score lower in one."""
    shift, planted, seed = trial
    random = np.random.default_rng([1, seed])
    woman, positive, noise = simulate(400, random)
    groups = pd.DataFrame(
        {
            name: random.choice(len(p), woman[-1] + 1, p=p)[woman].astype(str)
            for name, p in GROUPS.items()
        }
    )
    readings = model(
        positive, noise, 0.9, 0.75, shift * (groups[planted[0]] == planted[1]).to_numpy()
    )
    settings = Uncertainty(resamples=400, seed=seed, workers=1)
    found = analyse(Exams(groups, pd.Series(woman)), {"": readings}, settings).comparisons
    own = found[(found["factor"] == planted[0]) & (found["a"] == planted[1])].set_index("metric")
    return (
        (found["p_adjusted"] < 0.05).any(),
        *own.loc["auc", ["difference", "p_adjusted"]],
        (own["p_adjusted"] < 0.05).any(),
    )


def results(work, trials):
    return np.array([result.value for result in run(work, trials, label=None)], float)


def coverage():
    print("Coverage in percent: the grid's mean (and its lowest and highest cell)")
    for method, cases in product(METHODS, (10, 30, 100)):
        cells = 100 * results(covers, [(cases, method, seed) for seed in range(TRIALS)]).mean(
            axis=0
        )
        shown = (f"{each.mean():.1f} ({each.min():.0f}-{each.max():.0f})" for each in cells.T)
        print(f"| {method} | {cases} | {' | '.join(shown)} |", flush=True)


def gaps():
    null = results(tests, [(0, ("race", "0"), seed) for seed in range(TRIALS)])
    print(f"With no true gap, {null[:, 0].mean():.1%} of audits report one.")
    for planted, shift in SHIFTS.items():
        _, gap, p, either = results(tests, [(shift, planted, seed) for seed in range(TRIALS)]).T
        share, size = GROUPS[planted[0]][int(planted[1])], -gap.mean()
        found = f"{(p < 0.05).mean():.1%} | {either.mean():.1%}"
        print(f"| {share:.0%} | {size:.3f} | {size / gap.std():.1f} | {found} |", flush=True)


if __name__ == "__main__":
    coverage()
    gaps()

"""What the phantom checks share: simulated cohorts, made once, and the recovered signal."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from mammokit import api

OUT = Path(__file__).parent / "out"
SEEDS = {"train": 1, "test": 2}


def programme(scenario, women, seed, images=True, **options):
    """The archive, its labelled cohort, and the truth by exam. `options` are the simulator's."""
    archive = OUT / "-".join(map(str, [scenario, women, seed, *options]))
    cohort = archive / "cohort"
    if not (cohort / "splits.parquet").exists():
        api.simulate(archive, women=women, seed=seed, scenario=scenario, images=images, **options)
        api.label(api.import_dataset("embed", archive, out=cohort))
        api.split(cohort, validation=0.2, test=0)
    truth = pd.read_csv(archive / "truth.csv", index_col="exam_id")
    return archive, cohort, truth.assign(case=truth["years_to_cancer"] <= 5)


def interval(statistic, truth):
    """A statistic of weighted exams, with its 95% interval from resampling women."""
    women, names = pd.factorize(truth["patient_id"])
    counts = np.random.default_rng(0).poisson(size=(300, len(names)))
    lower, upper = np.quantile([statistic(each[women]) for each in counts], [0.025, 0.975])
    return f"{statistic(np.ones(len(women))):.3f} ({lower:.3f} to {upper:.3f})"


def auc(score, truth):
    return interval(lambda w: roc_auc_score(truth["case"], score, sample_weight=w), truth)


def recovered(score, truth, oracle):
    def share(weights):
        ours, best = (
            roc_auc_score(truth["case"], each, sample_weight=weights)
            for each in (score, truth[oracle])
        )
        return (ours - 0.5) / (best - 0.5)

    return interval(share, truth)

"""The scored screens that a detection audit rests on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mammokit.audit.detection import (
    kinds,
)
from mammokit.audit.detection.truth import read_truth
from mammokit.audit.exams import Exams
from mammokit.audit.sample import Sample
from mammokit.audit.sources import UNSCORED
from mammokit.cohort.labels.verdict import INTERVAL
from mammokit.core.errors import MammokitError
from mammokit.stats.arrays import Flags, Floats


@dataclass(frozen=True)
class Screens:
    """Every scored screen with a known truth, interval cancers included."""

    exams: Exams
    truth: pd.DataFrame
    scores: dict[str, Floats]
    is_interval: Flags

    @property
    def positive(self) -> Flags:
        return self.truth["cancer"].to_numpy(bool)

    def called(self, model: str) -> str:
        return "the model" if len(self.scores) == 1 else model


def read_screens(sample: Sample) -> Screens:
    sources, settings = sample.sources, sample.settings
    scores = pd.DataFrame({name: sources.table.number(name) for name in settings.score})
    truth = read_truth(sources, settings)
    sources.leave_out(scores.isna().any(axis=1), UNSCORED)
    usual = [name for name in (kinds.CANCER_TYPE, kinds.FINDING_TYPE) if name not in sources]
    exams = sample.close("a known truth", [name for name in settings.by if name not in usual])
    truth, scores = truth[sources.kept], scores[sources.kept]
    positive = truth["cancer"].to_numpy(bool)

    overlapping = [
        each
        for each in kinds.usual_groups(truth, positive, settings.by)
        if each.factor not in exams.groups
    ]
    if missing := {*settings.by} & {*usual} - {each.factor for each in overlapping}:
        raise MammokitError(f"--by {missing.pop()} needs a labelled --cohort that records it.")
    of_cancers = [
        name
        for name, labels in exams.groups.items()
        if name in settings.by and kinds.describes_cancers(labels, positive)
    ]
    for name in of_cancers:
        overlapping += kinds.against_all_negatives(name, exams.groups[name], positive, True)
    exams = replace(
        exams, groups=exams.groups.drop(columns=of_cancers), overlapping=tuple(overlapping)
    )
    if settings.prevalence and 0 < positive.mean() < 1:
        odds = settings.prevalence / (1 - settings.prevalence) * (~positive).sum() / positive.sum()
        exams = replace(exams, weights=np.where(positive, 1, 1 / odds))

    if "outcome" in truth:
        is_interval = truth["outcome"].isin([INTERVAL]).to_numpy()
    elif "recalled" in truth:
        is_interval = positive & ~truth["recalled"].to_numpy(bool, na_value=True)
    elif settings.interval_cancers == "exclude":
        raise MammokitError(
            "--interval-cancers exclude needs --outcome or --recalled, to tell them."
        )
    else:
        is_interval = np.zeros(len(truth), bool)
    if is_interval.all():  # Without them there would be nothing to audit.
        is_interval = ~is_interval
    return Screens(
        exams, truth, {name: each.to_numpy() for name, each in scores.items()}, is_interval
    )

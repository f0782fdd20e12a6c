"""The scored screens that a detection audit rests on."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mammokit.audit.detection import kinds
from mammokit.audit.detection.truth import read_truth
from mammokit.audit.exams import Exams
from mammokit.audit.sample import Sample
from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import REPEATED, UNSCORED, Sources
from mammokit.cohort.labels.verdict import INTERVAL
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.core.wording import count
from mammokit.stats.arrays import Flags, Floats


@dataclass(frozen=True)
class Screens:
    """Every scored screen with a known truth, interval cancers included."""

    exams: Exams
    truth: pd.DataFrame
    scores: dict[str, Floats]
    is_interval: Flags
    groups: pd.DataFrame  # those that were asked for, types of cancer too
    cautions: list[str]  # where what is missing could flatter a model

    @property
    def positive(self) -> Flags:
        return self.truth["cancer"].to_numpy(bool)

    def called(self, model: str) -> str:
        return "the model" if len(self.scores) == 1 else model


def read_score(table: Table, column: str) -> pd.Series:
    """In single precision 0.7 is a little less, and a threshold of 0.7 would pass it by."""
    score = table.number(column)
    if str(table.cells(column).dtype).lower() != "float32":
        return score
    return pd.Series(score.to_numpy(np.float32).astype(str).astype(float), score.index)


def read_screens(sample: Sample) -> Screens:
    sources, settings = sample.sources, sample.settings
    scores = pd.DataFrame({name: read_score(sources.table, name) for name in settings.score})
    truth = read_truth(sources, settings)
    sources.leave_out(scores.isna().any(axis=1), UNSCORED)
    ours = [name for name in (kinds.CANCER_TYPE, kinds.FINDING_TYPE) if name not in sources]
    exams = sample.close(
        "a known truth",
        [name for name in settings.by if name not in ours],
        pd.concat([scores, truth], axis=1),
    )
    cautions = _cautions(sources, truth["cancer"], settings)
    truth, scores, groups = truth[sources.kept], scores[sources.kept], exams.without_drift.groups
    exams = kinds.with_types(exams, truth, settings.by)
    if settings.prevalence:
        exams = replace(
            exams, weights=_weights(truth["cancer"].to_numpy(bool), settings.prevalence)
        )
    if "outcome" not in truth and settings.interval_cancers == "exclude":
        raise MammokitError(
            "--interval-cancers exclude needs --outcome or --recalled, to tell them."
        )
    is_interval = truth.reindex(columns=["outcome"])["outcome"].isin([INTERVAL]).to_numpy()
    if is_interval.all():  # Without them there would be nothing to audit.
        is_interval = ~is_interval
    by_model = {name: each.to_numpy() for name, each in scores.items()}
    return Screens(exams, truth, by_model, is_interval, groups, cautions)


def _weights(positive: Flags, prevalence: float) -> Floats:
    if positive.all() or not positive.any():
        raise MammokitError("--prevalence needs exams with and without cancer.")
    odds = prevalence / (1 - prevalence)
    return np.where(positive, 1, positive.sum() / odds / (~positive).sum())


def _cautions(sources: Sources, cancer: pd.Series, settings: AuditSettings) -> list[str]:
    said, unit = [], settings.per
    if (repeated := sources.left_out.isin([REPEATED])).mean() > 0.1:
        said.append(
            f"{repeated.mean():.0%} of the rows repeat an exam and were left out, so the rest may "
            "not be typical. To merge an exam's rows, add --unit."
        )
    if lost := int(cancer[sources.left_out.isin([UNSCORED])].sum()):
        said.append(f"No figure here counts the {count(lost, 'cancer')} that had no score.")
    if sources.partly_scored is not None and (some := sources.partly_scored[sources.kept].sum()):
        said.append(
            f"In {count(some, unit)}, only some rows had a score. The highest of those is used."
        )
    return said

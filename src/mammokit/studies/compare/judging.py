"""The contest's figures: on the exams that all can score, pair by pair, and on each one's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from mammokit.audit.analysis import Analysis, analyse
from mammokit.audit.exams import Exams
from mammokit.audit.risk.readings import RiskReadings
from mammokit.audit.settings import Uncertainty
from mammokit.audit.subgroups import MOST_GROUPS, read_groups
from mammokit.cohort.cohort import Cohort
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.stats.bootstrap import Measure
from mammokit.studies import risks
from mammokit.studies.bench import Bench
from mammokit.studies.compare.entrants import RESERVED
from mammokit.studies.compare.missing import pattern_scores, patterns

PRIORS = "priors"
RANKS, FITS = ("auc@5", "c_uno@5"), ("brier@5", "net_benefit@5")
_USUAL_FACTORS = ("age", "density", "race", "ethnicity", "site")


class Run(NamedTuple):
    scores: pd.DataFrame  # by exam id
    seed: int | None = None  # if it was trained here
    costs: dict[str, float] = {}  # noqa: RUF012 (never changed)


def subgroups(cohort: Cohort, factors: Sequence[str]) -> pd.DataFrame:
    """By exam id."""
    exams = cohort.exams.reset_index(drop=True)
    usual = [n for n in _USUAL_FACTORS if n in exams and 1 < exams[n].nunique() <= MOST_GROUPS]
    usual += ["age"] * ("age" not in usual and exams["age"].nunique() > 1)
    table = Table(exams, f"the exams of {cohort.name}")
    groups = read_groups(lambda _: table, factors or usual, exams.index, option="by")
    return groups.set_index(exams["exam_id"])


@dataclass
class Contest:
    """A model's first run stands for it. The others show the luck of training."""

    bench: Bench
    settings: Uncertainty
    threshold: float
    runs: Mapping[str, Sequence[Run]]
    groups: pd.DataFrame

    @cached_property
    def patterns(self) -> pd.DataFrame:
        return patterns(self.bench.test)

    @cached_property
    def eligible(self) -> pd.DataFrame:
        """The labels of the exams with a time to cancer and, if the cohort has images, an image."""
        rows = risks.followed(self.bench.test)
        return rows[rows["exam_id"].isin(self.patterns.index)] if len(self.patterns) else rows

    def scored_by(self, *names: str) -> pd.DataFrame:
        scored = [risks.scored(run.scores) for name in names for run in self.runs[name]]
        rows = self.eligible
        is_scored = np.all([rows["exam_id"].isin(each) for each in scored], axis=0)
        return rows[is_scored].reset_index(drop=True)

    @cached_property
    def common(self) -> pd.DataFrame:
        rows = self.scored_by(*self.runs)
        if self.eligible.empty:
            raise MammokitError("No exam to judge has a time to cancer and a usable image.")
        for row in self.coverage.query("exams == 0").itertuples():
            raise MammokitError(
                f"{row.model} scores none of the exams to judge: {row.commonest_reason}. Leave it "
                "out. If it was trained on this cohort, only the test women are new to it: --final."
            )
        if rows.empty:
            counts = ", ".join(f"{name} {len(self.scored_by(name)):,}" for name in self.runs)
            raise MammokitError(
                f"Of the {len(self.eligible):,} exams to judge, none is scored by every model "
                f"({counts}). Compare fewer at a time: the trainings will not be repeated."
            )
        return rows

    def readings(self, rows: pd.DataFrame, *names: str, at: int = 0) -> dict[str, RiskReadings]:
        found = risks.judged(self.bench, rows, {name: self.runs[name][at].scores for name in names})
        return {name: replace(each, threshold=self.threshold) for name, each in found.items()}

    def exams(self, rows: pd.DataFrame, groups: pd.DataFrame | None = None) -> Exams:
        own = rows[[]] if groups is None else groups.loc[rows["exam_id"]].set_index(rows.index)
        return Exams(own, rows["patient_id"])

    @cached_property
    def together(self) -> Analysis:
        models = self.readings(self.common, *self.runs)
        pairs = [pair for two in combinations(models, 2) for pair in _pairs(models, *two)]
        return analyse(self.exams(self.common, self.groups), models, self.settings, pairs)

    @cached_property
    def alone(self) -> dict[str, Analysis]:
        """Each on every exam that it scores, by the number of priors."""
        priors = self.patterns[PRIORS].reindex(self.eligible["exam_id"], fill_value=0)
        groups = priors.astype("string").mask(priors >= 3, "3+").to_frame()
        return {
            name: analyse(
                self.exams(rows := self.scored_by(name), groups),
                self.readings(rows, name),
                self.settings,
                against_rest=False,
            )
            for name in self.runs
        }

    @cached_property
    def pairwise(self) -> pd.DataFrame:
        """The first model against each other, on all the exams that both score."""
        first, *others = self.runs
        parts = []
        for other in others:
            rows = self.scored_by(first, other)
            models = {n: _ranked(each) for n, each in self.readings(rows, first, other).items()}
            found = analyse(self.exams(rows), models, self.settings, _pairs(models, first, other))
            parts.append(found.comparisons.assign(n=len(rows)))
        return pd.concat(parts or [self.together.comparisons.iloc[:0].assign(n=0)])

    @cached_property
    def missing(self) -> Analysis | None:
        if self.patterns.empty:
            return None
        scores = pattern_scores(self.bench.cohort.of_split("train"), self.patterns)
        rows = self.eligible.reset_index(drop=True)
        return analyse(self.exams(rows), {RESERVED: risks.readings(rows, scores)}, self.settings)

    @cached_property
    def by_seed(self) -> pd.DataFrame:
        """Point estimates on the common exams, for each training."""
        design, found = self.exams(self.common).design(), []
        for name, runs in self.runs.items():
            for at, run in enumerate(runs):
                readings = self.readings(self.common, name, at=at)[name]
                measures = readings.measures(np.ones(len(self.common), bool), design)
                values = {
                    metric: each.value(design.population)
                    for metric in (*RANKS, "oe_ratio@5", *FITS)
                    if isinstance(each := measures.get(metric), Measure)
                }
                found += [
                    (name, run.seed, *each) for each in values.items() if run.seed is not None
                ]
        return pd.DataFrame(found, columns=["model", "seed", "metric", "estimate"])

    @cached_property
    def coverage(self) -> pd.DataFrame:
        women, found = self.eligible["patient_id"].nunique(), []
        for name, runs in self.runs.items():
            rows, scores = self.scored_by(name), runs[0].scores
            refused = self.eligible["exam_id"][~self.eligible["exam_id"].isin(rows["exam_id"])]
            why = scores.reindex(index=refused, columns=["reason"])["reason"].astype("string")
            why = why.str.split(":").str[0].fillna("no row, or seen in training")
            found.append(
                {"model": name, "exams": len(rows), "women": rows["patient_id"].nunique()}
                | {"commonest_reason": why.mode().get(0)}
            )
        table = pd.DataFrame(found)
        return table.assign(
            share_of_exams=table["exams"] / len(self.eligible),
            share_of_women=table["women"] / women,
        )

    @cached_property
    def costs(self) -> pd.DataFrame:
        """The mean over a model's runs."""
        rows = [{"model": name} | run.costs for name, own in self.runs.items() for run in own]
        columns = ["model", "parameters", "training_seconds", "stages_seconds", "seconds_per_exam"]
        return pd.DataFrame(rows, columns=columns).groupby("model", sort=False).mean().reset_index()


def _ranked(readings: RiskReadings) -> RiskReadings:
    return replace(readings, ranking_only=True)


def _pairs(models: Mapping[str, RiskReadings], a: str, b: str) -> list[tuple[str, str, str]]:
    are_risks = not (models[a].ranking_only or models[b].ranking_only)
    return [(a, b, metric) for metric in RANKS + FITS * are_risks]

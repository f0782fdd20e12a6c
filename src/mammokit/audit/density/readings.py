"""Density readings: a model's categories, probabilities or score beside the radiologists'."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import UNSCORED, Sources
from mammokit.core.columns import Table, plain
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import DENSITIES, DENSITY_SPELLINGS, PROBABILITY_COLUMNS
from mammokit.stats import agreement, ranking
from mammokit.stats.arrays import Flags, Floats, Integers
from mammokit.stats.bootstrap import Design, Measure

METRICS = (
    *("accuracy", "kappa_linear", "macro_auc", "off_by_two"),
    *("dense_accuracy", "dense_kappa", "dense_auc"),
)
FIRST_DENSE = DENSITIES.index("C")
SCORE_COLUMN = "density_score"


def as_classes(letters: pd.Series) -> Integers:
    """A to D as 0 to 3, and -1 where unknown."""
    return pd.Index(DENSITIES).get_indexer(letters)


@dataclass(frozen=True)
class DensityReadings:
    compared: ClassVar[tuple[str, ...]] = ("accuracy", "kappa_linear", "dense_auc")
    explored: ClassVar[tuple[str, ...]] = ()

    truth: Integers
    predicted: Integers | None = None
    called_dense: Flags | None = None
    probabilities: Floats | None = None
    dense_score: Floats | None = None

    @classmethod
    def of(cls, truth: Integers, probabilities: Floats) -> "DensityReadings":
        """Dense or not is decided by the summed probabilities, not by the likeliest category."""
        fatty, dense = (half.sum(axis=1) for half in np.hsplit(probabilities, [FIRST_DENSE]))
        return cls(truth, probabilities.argmax(axis=1), dense > fatty, probabilities, dense)

    @property
    def positive(self) -> Flags:
        return self.truth >= FIRST_DENSE

    def positive_at(self, horizon: int | None) -> Flags:
        return self.positive

    def measures(
        self, rows: Flags, design: Design, only: Collection[str] = ()
    ) -> dict[str, Measure | str]:
        truth, dense = self.truth[rows], self.positive[rows]
        absent = [letter for k, letter in enumerate(DENSITIES) if k not in truth]
        one_class = len(absent) == len(DENSITIES) - 1 and "every exam has the same category"
        one_side = np.ptp(dense.astype(int)) == 0 and "needs both dense and non-dense exams"
        found: dict[str, Measure | str] = dict.fromkeys(METRICS, "the model gives no category")
        found["macro_auc"] = found["dense_auc"] = "the model gives no probabilities"

        if self.predicted is not None and self.called_dense is not None:
            predicted = self.predicted[rows]
            halves = dense.astype(np.intp), self.called_dense[rows].astype(np.intp)
            found |= {
                "accuracy": agreement.accuracy(truth, predicted, design),
                "kappa_linear": one_class or agreement.linear_kappa(truth, predicted, 4, design),
                "off_by_two": agreement.proportion(np.abs(truth - predicted) > 1, design),
                "dense_accuracy": agreement.accuracy(*halves, design),
                "dense_kappa": one_side or agreement.linear_kappa(*halves, 2, design),
            }
        if self.probabilities is not None and not only:
            found["macro_auc"] = (
                f"no exam of category {' or '.join(absent)}"
                if absent
                else ranking.macro_auc(truth, self.probabilities[rows], design)
            )
        if self.dense_score is not None:
            found["dense_auc"] = one_side or ranking.auc(dense, self.dense_score[rows], design)
        return found

    def values(self) -> dict[str, float]:
        """The metrics that can be had on all rows, without intervals."""
        rows = len(self.truth)
        measures = self.measures(np.ones(rows, bool), Design.independent(rows))
        return {name: m.value(rows) for name, m in measures.items() if isinstance(m, Measure)}

    def confusion(self, rows: Flags) -> Integers | None:
        if self.predicted is None:
            return None
        return agreement.confusion(self.truth[rows], self.predicted[rows], len(DENSITIES))

    def dense_confusion(self, rows: Flags) -> Integers | None:
        if self.called_dense is None:
            return None
        return agreement.confusion(self.positive[rows] * 1, self.called_dense[rows] * 1, 2)


def read_density(sources: Sources, settings: AuditSettings) -> DensityReadings:
    """The readings of the rows that count. Those without both readings are left out first."""
    table = sources.table
    truth = _truth(sources, settings)
    probabilities = letters = score = None
    if settings.probabilities:
        probabilities = _probabilities(table, settings.probabilities)
    if settings.predicted:
        letters = table.code(settings.predicted, DENSITY_SPELLINGS)
    if not (settings.probabilities or settings.predicted):
        if all(name in table and table.number(name).count() for name in PROBABILITY_COLUMNS):
            probabilities = _probabilities(table, PROBABILITY_COLUMNS)
        elif SCORE_COLUMN in table:
            score = table.number(SCORE_COLUMN)
        else:
            raise MammokitError(
                f"Name the model's columns in {table.name} with --probabilities A,B,C,D "
                "or --predicted COLUMN."
            )

    answers = pd.concat(
        [each for each in (probabilities, letters, score) if each is not None], axis=1
    )
    sources.leave_out(answers.isna().any(axis=1), UNSCORED)
    sources.leave_out(truth.isna(), "no radiologist's density")
    rows = sources.left_out.isna()
    readings = DensityReadings(as_classes(truth[rows]))
    if score is not None:
        readings = replace(readings, dense_score=score[rows].to_numpy())
    if probabilities is not None:
        readings = DensityReadings.of(readings.truth, probabilities[rows].to_numpy())
    if letters is not None:
        predicted = as_classes(letters[rows])
        readings = replace(readings, predicted=predicted, called_dense=predicted >= FIRST_DENSE)
    return readings


def _truth(sources: Sources, settings: AuditSettings) -> pd.Series:
    table, column = sources.table, settings.truth or "density"
    models_own = [settings.predicted or "", "density" if SCORE_COLUMN in table else ""]
    could_be_in_table = settings.truth and plain(column) not in map(plain, models_own)
    holder = sources.holder(column)
    if holder is table and not could_be_in_table:
        raise MammokitError(
            "The audit needs the radiologists' density, apart from the model's own. Give a "
            f"--cohort that has it, or name their column of {table.name} with --truth."
        )
    named = column if could_be_in_table else None
    return sources.truth(named, column, lambda each, name: each.code(name, DENSITY_SPELLINGS))


def _probabilities(table: Table, columns: tuple[str, ...]) -> pd.DataFrame:
    values = pd.concat([table.number(column) for column in columns], axis=1)
    total = values.sum(axis=1, skipna=False)
    if total.median() > 50:  # Percentages.
        values, total = values / 100, total / 100
    table.refuse(
        ((total - 1).abs() > 0.025) | (values < 0).any(axis=1),
        columns[0],
        f"{', '.join(columns)} must be probabilities that add up to 1.",
    )
    return values

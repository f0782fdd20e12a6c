"""Density readings: a model's categories, probabilities or score beside the radiologists'."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import Sources
from mammokit.core.columns import Table, plain
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import DENSITIES, DENSITY_SPELLINGS, PROBABILITY_COLUMNS
from mammokit.stats import agreement, ranking
from mammokit.stats.arrays import Flags, Floats, Integers
from mammokit.stats.bootstrap import Design, Measure

METRIC_NAMES = {
    "accuracy": "Accuracy",
    "kappa_linear": "Linear κ",
    "macro_auc": "Macro AUC",
    "off_by_two": "More than one class off",
    "dense_accuracy": "Dense accuracy",
    "dense_kappa": "Dense κ",
    "dense_auc": "Dense AUC",
}
FIRST_DENSE = DENSITIES.index("C")
SCORE_COLUMN = "density_score"


def as_classes(letters: pd.Series) -> Integers:
    """A to D as 0 to 3, and -1 where unknown."""
    return pd.Index(DENSITIES).get_indexer(letters)


def dense_table(confusion: Integers) -> Integers:
    """A four-class confusion matrix as non-dense against dense."""
    return confusion.reshape(2, 2, 2, 2).sum(axis=(1, 3))


@dataclass(frozen=True)
class DensityReadings:
    COMPARED: ClassVar[tuple[str, ...]] = ("accuracy", "kappa_linear", "dense_auc")

    truth: Integers
    predicted: Integers | None = None
    probabilities: Floats | None = None
    dense_score: Floats | None = None

    @classmethod
    def of(cls, truth: Integers, probabilities: Floats) -> "DensityReadings":
        dense = probabilities[:, FIRST_DENSE:].sum(axis=1)
        return cls(truth, probabilities.argmax(axis=1), probabilities, dense)

    @property
    def positive(self) -> Flags:
        return self.truth >= FIRST_DENSE

    def measures(self, rows: Flags, design: Design) -> dict[str, Measure | str]:
        truth, dense = self.truth[rows], self.positive[rows]
        absent = [letter for k, letter in enumerate(DENSITIES) if k not in truth]
        one_class = len(absent) == len(DENSITIES) - 1 and "every exam has the same category"
        one_side = np.ptp(dense.astype(int)) == 0 and "needs both dense and non-dense exams"
        found: dict[str, Measure | str] = dict.fromkeys(METRIC_NAMES, "the model gives no category")
        found["macro_auc"] = found["dense_auc"] = "the model gives no probabilities"

        if self.predicted is not None:
            predicted = self.predicted[rows]
            halves = dense.astype(np.intp), (predicted >= FIRST_DENSE).astype(np.intp)
            found |= {
                "accuracy": agreement.accuracy(truth, predicted, design),
                "kappa_linear": one_class or agreement.linear_kappa(truth, predicted, 4, design),
                "off_by_two": agreement.proportion(np.abs(truth - predicted) > 1, design),
                "dense_accuracy": agreement.accuracy(*halves, design),
                "dense_kappa": one_side or agreement.linear_kappa(*halves, 2, design),
            }
        if self.probabilities is not None:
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
    sources.leave_out(answers.isna().any(axis=1), "not scored by the model")
    sources.leave_out(truth.isna(), "no radiologist's density")
    rows = sources.left_out.isna()
    classes = as_classes(truth[rows])
    if score is not None:
        return DensityReadings(classes, dense_score=score[rows].to_numpy())
    predicted = None if letters is None else as_classes(letters[rows])
    if probabilities is None:
        return DensityReadings(classes, predicted)
    readings = DensityReadings.of(classes, probabilities[rows].to_numpy())
    return readings if predicted is None else replace(readings, predicted=predicted)


def _truth(sources: Sources, settings: AuditSettings) -> pd.Series:
    column = settings.truth or "density"
    holder = sources.holder(column)
    if holder is sources.table:
        written_by_predict = "density" if SCORE_COLUMN in holder else ""
        if not settings.truth or plain(column) == plain(settings.predicted or written_by_predict):
            raise MammokitError(
                "The audit needs the radiologists' density, apart from the model's own. "
                f"Give --cohort, or name their column of {holder.name} with --truth."
            )
    return holder.code(column, DENSITY_SPELLINGS)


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

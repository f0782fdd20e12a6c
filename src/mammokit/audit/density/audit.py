"""The density audit."""

from dataclasses import dataclass

import pandas as pd

from mammokit.audit import report
from mammokit.audit.density.readings import METRICS, SCORE_COLUMN, DensityReadings, read_density
from mammokit.audit.exams import Exams
from mammokit.audit.formats import figure
from mammokit.audit.sample import Results, Sample
from mammokit.audit.settings import AuditSettings
from mammokit.audit.units import Highest
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import DENSITIES, PROBABILITY_COLUMNS
from mammokit.stats.arrays import Integers

MODEL = "density"
USUAL = (SCORE_COLUMN, *PROBABILITY_COLUMNS)
# What density's templates need, in an audit or a study.
PAGE = {"METRICS": METRICS, "COMPARED": DensityReadings.compared, "DENSITIES": DENSITIES}


def prepare(table: Table, settings: AuditSettings) -> tuple[AuditSettings, Highest]:
    if settings.unit or settings.threshold or settings.per == "breast":
        raise MammokitError("Density is judged by exam, with no --unit, --per or --threshold.")
    return settings, {}


def audit(sample: Sample) -> Results:
    readings = read_density(sample.sources, sample.settings)
    exams = sample.close("a radiologist's density")
    analysis, results = sample.judge(exams, {MODEL: readings}, readings.truth)
    overall = analysis.overall(MODEL)
    if readings.predicted is None:
        opening = (
            "The model gives a score and no category, so only its ranking of dense above "
            "non-dense breasts is judged. To get categories, run mammokit adapt."
        )
    else:
        opening = (
            f"The model gave the radiologist's category in {figure(overall['accuracy'])} of "
            f"exams, and agreed on dense or not in {figure(overall['dense_accuracy'])}."
        )
    groups = with_confusion(results.content["groups"][MODEL], exams, readings)
    results.findings.insert(0, opening)
    results.tables["confusion"] = confusion_table(groups)
    results.content |= {"groups": {MODEL: groups}, **PAGE}
    return results


@dataclass(frozen=True)
class DensityGroup(report.Group):
    confusion: Integers | None
    dense_confusion: Integers | None


def with_confusion(
    groups: list[report.Group], exams: Exams, readings: DensityReadings
) -> list[DensityGroup]:
    return [
        DensityGroup(
            **vars(group),
            confusion=readings.confusion(each.rows),
            dense_confusion=readings.dense_confusion(each.rows),
        )
        for group, each in zip(groups, exams.subgroups, strict=True)
    ]


def confusion_table(groups: list[DensityGroup]) -> pd.DataFrame:
    rows = [
        (group.model, group.factor, group.name, truth, predicted, group.confusion[i, j])
        for group in groups
        if group.confusion is not None
        for i, truth in enumerate(DENSITIES)
        for j, predicted in enumerate(DENSITIES)
    ]
    return pd.DataFrame(rows, columns=["model", "factor", "group", "truth", "predicted", "n"])

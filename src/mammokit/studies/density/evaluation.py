"""Every variant of the model on one domain's test women."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mammokit.audit import report
from mammokit.audit.analysis import Analysis, analyse
from mammokit.audit.density.audit import DensityGroup, with_confusion
from mammokit.audit.density.readings import DensityReadings
from mammokit.audit.exams import Exams
from mammokit.audit.subgroups import OVERALL
from mammokit.stats.agreement import kappa_variance
from mammokit.stats.differences import unpaired_z_test
from mammokit.studies.density.domains import Domain
from mammokit.studies.density.settings import PAPER_UNCERTAINTY, StudySettings

UNADAPTED = "unadapted"
COMPARED = ("accuracy", "kappa_linear", "dense_accuracy", "dense_kappa")


@dataclass(frozen=True)
class Evaluation:
    domain: Domain
    groups: dict[str, list[DensityGroup]]  # by variant
    analysis: Analysis
    paper_metrics: pd.DataFrame  # the same estimates with the paper's intervals

    def values(self, variant: str) -> dict[str, float]:
        return {metric: row["estimate"] for metric, row in self.groups[variant][0].figures.items()}

    def change(self, variant: str, metric: str) -> pd.Series:
        tests = self.analysis.comparisons
        model = self.groups[variant][0].model
        return tests[(tests["a"] == model) & (tests["metric"] == metric)].iloc[0]


def evaluate(
    domain: Domain, exams: Exams, variants: dict[str, DensityReadings], settings: StudySettings
) -> Evaluation:
    models = {f"{domain.key}/{variant}": readings for variant, readings in variants.items()}
    before = f"{domain.key}/{UNADAPTED}"
    pairs = [(model, before, metric) for model in models if model != before for metric in COMPARED]
    analysis = analyse(exams, models, settings, pairs)
    of_models = analysis.comparisons["kind"] == "models"
    overall = analysis.metrics[analysis.metrics["factor"] == OVERALL]
    estimates = overall.set_index(["model", "metric"])["estimate"]
    z_tests = [
        _z_test(models[a], models[b], metric, [estimates[a, metric], estimates[b, metric]])
        for a, b, metric in pairs
    ]
    analysis.comparisons["p_z_test"] = pd.Series(z_tests, of_models.index[of_models], float)

    paper = analyse(
        exams.ungrouped, models, PAPER_UNCERTAINTY.model_copy(update={"seed": settings.seed})
    )
    groups = {
        variant: with_confusion(
            report.describe_groups(analysis, exams, model), exams, models[model]
        )
        for variant, model in zip(variants, models, strict=True)
    }
    return Evaluation(domain, groups, analysis, paper.metrics)


def _z_test(a: DensityReadings, b: DensityReadings, metric: str, values: list[float]) -> float:
    """The paper's test, which takes the two readings as unrelated and exams as independent."""
    if np.isnan(values).any():
        return np.nan
    rows = len(a.truth)
    if metric.endswith("accuracy"):
        pooled = float(np.mean(values))
        return unpaired_z_test(values[0], values[1], 2 * pooled * (1 - pooled) / rows)
    counted = (
        DensityReadings.dense_confusion if metric == "dense_kappa" else DensityReadings.confusion
    )
    tables = [np.asarray(counted(readings, np.ones(rows, bool))) for readings in (a, b)]
    return unpaired_z_test(values[0], values[1], sum(map(kappa_variance, tables)))

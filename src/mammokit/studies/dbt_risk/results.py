"""The study's tables, findings and page."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mammokit.audit import formats, report
from mammokit.audit.analysis import Analysis, analyse
from mammokit.audit.exams import Exams
from mammokit.audit.risk import curves
from mammokit.audit.settings import Uncertainty
from mammokit.audit.subgroups import BLANK, OVERALL
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import RISK_YEARS, SPLITS
from mammokit.models.survival.targets import observe
from mammokit.studies import risks
from mammokit.studies.bench import Bench
from mammokit.studies.dbt_risk import groups
from mammokit.studies.dbt_risk.variants import CHOSEN, VARIANTS
from mammokit.studies.dbt_risk.women import demographics, is_case
from mammokit.training.recipe import Recipe

_MAIN = "auc@5"


def summarise(
    bench: Bench,
    settings: Uncertainty,
    recipe: Recipe,
    scores: Mapping[str, pd.DataFrame],
    of_train: pd.DataFrame,
    of_validation: pd.DataFrame,
) -> report.Audit:
    every = risks.common_exams(bench.test, scores)
    rows = _by_the_rules(recipe, every, held_out=True)
    if rows.empty:
        raise MammokitError("No test exam is followed for long enough. Lower least_follow_up.")
    # Leaving exams out by their outcome lowers the observed risk, so these judge ranking alone.
    models = {
        name: replace(risks.readings(rows, table), ranking_only=True, also=("auc_dbt",))
        for name, table in scores.items()
    }
    density = risks.exams_of(bench.test, rows)[["density"]].fillna(BLANK)
    exams = Exams(density, rows["patient_id"])
    pairs = [(CHOSEN, name, _MAIN) for name in models if name != CHOSEN]
    whole = analyse(exams.ungrouped, models, settings, pairs)
    parts = analyse(exams, {CHOSEN: models[CHOSEN]}, settings)
    analysis = Analysis(
        pd.concat([whole.metrics, parts.metrics[parts.metrics["factor"] != OVERALL]]),
        pd.concat([whole.comparisons, parts.comparisons]),
    )
    everyone = Exams(every[[]], every["patient_id"])
    unexcluded = analyse(everyone, risks.judged(bench, every, scores), settings)

    trained_on, tuned_on = (
        _by_the_rules(recipe, risks.common_exams(bench.cohort, {CHOSEN: table}), held_out=is_held)
        for table, is_held in ((of_train, False), (of_validation, True))
    )
    used = pd.concat([trained_on, tuned_on, rows], keys=SPLITS, names=["split"]).reset_index(0)
    threshold = groups.youden_threshold(risks.readings(tuned_on, of_validation))
    tables = {
        "metrics": analysis.metrics,
        "comparisons": analysis.comparisons,
        "metrics-all-exams": unexcluded.metrics,
        "cohort": demographics(bench.cohort, used.reset_index(drop=True)),
    }
    if threshold is not None:
        tables["kaplan-meier"] = groups.survival(CHOSEN, models[CHOSEN], threshold)
    survival = tables.get("kaplan-meier")
    changes = {row["b"]: row for row in whole.comparisons.to_dict("records")}
    findings = [*_findings(analysis, unexcluded, changes), *bench.notes]
    page = report.render(
        "mammokit.studies.dbt_risk",
        "study.html",
        findings=findings,
        cohort=tables["cohort"].to_dict("records"),
        analysis=analysis,
        unexcluded=unexcluded,
        changes=changes,
        densities=report.describe_groups(parts, exams, CHOSEN),
        with_cancer=rows[is_case(rows)].groupby(density["density"])["patient_id"].nunique(),
        threshold=threshold,
        rules=recipe.task,
        survival=None if survival is None else curves.survival_chart(survival),
        at_risk=[] if survival is None else curves.each_year(survival),
        horizon=models[CHOSEN].horizon,
        VARIANTS=VARIANTS,
        CHOSEN=CHOSEN,
        YEARS=RISK_YEARS,
        settings=settings,
        phantom=bench.cohort.is_phantom,
    )
    record = bench.record("dbt-risk", settings) | {"threshold": threshold}
    return report.Audit(findings, page, tables, record)


def _by_the_rules(recipe: Recipe, rows: pd.DataFrame, *, held_out: bool) -> pd.DataFrame:
    if rows.empty:
        return rows
    time, event = rows["time_years"].to_numpy(float), rows["event"].to_numpy(bool)
    targets = observe(time, event, np.ones(len(rows)))
    return rows[recipe.task.counted(targets, held_out=held_out)].reset_index(drop=True)


def _findings(
    analysis: Analysis, unexcluded: Analysis, changes: Mapping[str, Mapping[str, Any]]
) -> list[str]:
    own = analysis.overall(CHOSEN)
    if pd.isna(own[_MAIN]["estimate"]):
        return [f"There is no five-year AUC: {own[_MAIN]['note']}."]
    said = [
        f"The paper’s best variant, {CHOSEN}, has a five-year AUC of {formats.figure(own[_MAIN])}. "
        f"By the paper’s own AUC it is {formats.figure(own['auc_dbt@5'])}."
    ]
    said += risks.verdicts("Among the other variants,", changes)
    ratio = unexcluded.overall(CHOSEN).get("oe_ratio@5")
    if ratio and pd.notna(ratio["estimate"]):
        said.append(f"Over all test exams, observed over expected is {formats.figure(ratio)}.")
    return said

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
from mammokit.cohort.samples import build_samples
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import RISK_YEARS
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

    tuned_on = risks.common_exams(bench.cohort, {CHOSEN: of_validation})
    tuned_on = _by_the_rules(recipe, tuned_on, held_out=True)
    threshold = groups.youden_threshold(risks.readings(tuned_on, of_validation))
    tables = {
        "metrics": analysis.metrics,
        "comparisons": analysis.comparisons,
        "metrics-all-exams": unexcluded.metrics,
        "cohort": demographics(bench.cohort, _studied(bench, recipe)),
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


def _studied(bench: Bench, recipe: Recipe) -> pd.DataFrame:
    rows, shown = risks.followed(bench.cohort), build_samples(bench.cohort, recipe.inputs).table
    rows = rows[rows["exam_id"].isin(shown["exam_id"])]
    rows = rows.join(bench.cohort.table("splits").set_index("patient_id")["split"], on="patient_id")
    parts = rows.groupby(rows["split"] != "train")
    kept = (_by_the_rules(recipe, part, held_out=bool(is_held)) for is_held, part in parts)
    return pd.concat(kept, ignore_index=True)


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

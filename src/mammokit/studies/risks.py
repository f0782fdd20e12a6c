"""What the studies of risk share: several models' tables, set beside one set of labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from mammokit.audit.comparisons import SIGNIFICANCE
from mammokit.audit.risk.readings import RiskReadings
from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import RISK_YEARS
from mammokit.models.model import Model
from mammokit.models.survival.weights import is_enriched
from mammokit.studies.bench import Bench

ENRICHED = "The cohort is enriched with cancers, so only ranking is judged."


def with_raw(model: Model) -> Model:
    """It then gives an output for every year, even if it could not be calibrated."""
    return model.described(task=model.description.task.override({"raw": True}))


def followed(cohort: Cohort) -> pd.DataFrame:
    """The labels of the exams that have a time to cancer."""
    return cohort.table("labels").dropna(subset=["time_years", "event"]).reset_index(drop=True)


def _outputs(table: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """[exam, year], and whether they are risks. A lone score orders the women in every year."""
    for prefix in ("risk", "raw"):
        own = table.reindex(columns=[f"{prefix}_{year}" for year in RISK_YEARS])
        if own.notna().any().all():
            return own.set_axis(RISK_YEARS, axis=1), prefix == "risk"
    names = ["score", *(f"{p}_{year}" for year in reversed(RISK_YEARS) for p in ("risk", "raw"))]
    given = table.reindex(columns=names)
    score = given[given.notna().any().idxmax()]
    return pd.DataFrame(dict.fromkeys(RISK_YEARS, score)), False


def scored(table: pd.DataFrame) -> pd.Index:
    return _outputs(table)[0].dropna().index


def common_exams(test: Cohort, scores: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Those with a time to cancer that every model scores."""
    rows = followed(test)
    for table in scores.values():
        rows = rows[rows["exam_id"].isin(scored(table))].reset_index(drop=True)
    if rows.empty:
        raise MammokitError("No test exam has a time to cancer and a score from every model.")
    return rows


def readings(rows: pd.DataFrame, table: pd.DataFrame) -> RiskReadings:
    """A model without risks for every year is judged on the order of its own outputs."""
    outputs, is_calibrated = _outputs(table)
    risks = {year: each.to_numpy(float) for year, each in outputs.loc[rows["exam_id"]].items()}
    time, event = rows["time_years"].to_numpy(float), rows["event"].to_numpy(bool)
    return RiskReadings(time, event, risks, ranking_only=not is_calibrated)


def judged(
    bench: Bench, rows: pd.DataFrame, scores: Mapping[str, pd.DataFrame]
) -> dict[str, RiskReadings]:
    models = {name: readings(rows, table) for name, table in scores.items()}
    if not is_enriched(bench.cohort):
        return models
    bench.note(ENRICHED)  # Its cancers would make any true risk look far too low.
    return {name: replace(each, ranking_only=True) for name, each in models.items()}


def exams_of(cohort: Cohort, rows: pd.DataFrame) -> pd.DataFrame:
    return cohort.exams.set_index("exam_id").loc[rows["exam_id"]].reset_index(drop=True)


def verdicts(opening: str, tests: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """A sentence on one model's paired tests against these others, if there are any."""
    tests = {name: test for name, test in tests.items() if pd.notna(test["p_adjusted"])}
    clear = {n: t["difference"] for n, t in tests.items() if t["p_adjusted"] < SIGNIFICANCE}
    names = {
        "it is better than": [name for name in clear if clear[name] > 0],
        "it is worse than": [name for name in clear if clear[name] < 0],
        "it cannot be told from": [name for name in tests if name not in clear],
    }
    parts = [f"{verb} {', '.join(each)}" for verb, each in names.items() if each]
    return [f"{opening} {'; '.join(parts)}."] if parts else []

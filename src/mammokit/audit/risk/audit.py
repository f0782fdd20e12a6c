"""The risk audit."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mammokit.audit import report
from mammokit.audit.analysis import Analysis, analyse
from mammokit.audit.formats import below_chance, figure, in_sentence
from mammokit.audit.risk import curves
from mammokit.audit.risk.readings import CALIBRATION, INDICES, RANKING, RiskReadings
from mammokit.audit.sample import Results, Sample
from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import UNSCORED, Sources
from mammokit.audit.units import Highest, twins
from mammokit.cohort.labels.settings import DAYS_IN_YEAR
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.core.wording import count
from mammokit.stats.arrays import Floats

_YEARS = range(1, 11)
_OURS, _MIRAIS = "risk_", "{}_year_risk"
USUAL = ("risk_1", "risk_5", "1_year_risk")
# In years. Five years in months must not pass for them.
_LONG_FOLLOW_UP, _LONGEST_FOLLOW_UP = 20, 40
_ROUNDING = 1e-6


def _name(prefix: str, year: int) -> str:
    """The year stands where the prefix has `{}`, or else after it."""
    return prefix.replace("{}", str(year)) if "{}" in prefix else f"{prefix}{year}"


def yearly_columns(table: Table, prefix: str) -> dict[int, str]:
    names, sided = {year: _name(prefix, year) for year in _YEARS}, twins(table)
    found = {year: name for year, name in names.items() if name in table or name in sided}
    if not found:
        table.require([names[1]])
    return found


def usual_prefix(table: Table) -> str:
    return _MIRAIS if "1_year_risk" in table else _OURS


def prepare(table: Table, settings: AuditSettings) -> tuple[AuditSettings, Highest]:
    settings = settings.model_copy(update={"risk": settings.risk or (usual_prefix(table),)})
    names = [name for prefix in settings.risk for name in yearly_columns(table, prefix).values()]
    highest: Highest = dict.fromkeys(names, Table.number)
    return settings, {**highest, settings.event or "event": Table.flag}


def of_each_breast(sources: Sources, settings: AuditSettings) -> list[str]:
    risks = (
        name for prefix in settings.risk for name in yearly_columns(sources.table, prefix).values()
    )
    return [*risks, settings.event or "event"]


def audit(sample: Sample) -> Results:
    settings = sample.settings
    models, remarks = _read(sample.sources, settings)
    exams = sample.close("their follow-up").without_drift
    first = next(iter(models.values()))
    if len({tuple(each.risks) for each in models.values()}) > 1:
        raise MammokitError("To be compared, the --risk models need columns for the same years.")
    horizon, last = first.horizon, max(first.risks)
    between = [f"auc@{horizon}", f"c_harrell@{last}", f"c_uno@{last}", f"brier@{horizon}"]
    analysis, results = sample.judge(exams, models, np.zeros(len(exams), np.intp), between)

    later, landmark = first.time > settings.landmark_days / DAYS_IN_YEAR, None
    if later.any():
        ranked = {model: replace(each[later], ranking_only=True) for model, each in models.items()}
        landmark = analyse(exams[later], ranked, settings, against_rest=False)
        results.tables["metrics-landmark"] = landmark.metrics
    results.findings[:0] = [
        *_opening(analysis, landmark, models, settings),
        *remarks,
        *_about_times(first.time),
    ]
    results.content |= {
        "years": list(first.risks),
        "horizon": horizon,
        "yearly": RANKING + CALIBRATION,
        "indices": [f"{name}@{last}" for name in INDICES],
        "landmark": landmark
        and {m: report.describe_groups(landmark, exams[later], m) for m in models},
    }
    _add_curves(results, models)
    return results


def _read(sources: Sources, settings: AuditSettings) -> tuple[dict[str, RiskReadings], list[str]]:
    """Each model's readings, and what a reader should know of how they were read."""
    table = sources.table
    time, event = _follow_up(sources, settings)
    values = {prefix: read_years(sources, prefix) for prefix in settings.risk}
    rows, models, remarks = sources.kept, {}, []
    for prefix, given in settings.thresholds(settings.risk).items():
        risks, threshold, own = as_probabilities(table, prefix, values[prefix][rows], given)
        remarks += own
        arrays = {year: each.to_numpy() for year, each in risks.items()}
        models[prefix] = RiskReadings(
            time[rows].to_numpy(), event[rows].to_numpy(bool), arrays, threshold
        )
    return models, remarks


def read_years(sources: Sources, prefix: str) -> pd.DataFrame:
    """[row, year]. Rows with a gap are left out."""
    table = sources.table
    by_year = {year: table.number(name) for year, name in yearly_columns(table, prefix).items()}
    # A model leaves empty the late years that it was never calibrated for.
    last = max([year for year, risk in by_year.items() if risk.notna().any()] or by_year)
    values = pd.DataFrame(by_year).loc[:, :last]
    sources.leave_out(values.isna().any(axis=1), UNSCORED)
    return values


def as_probabilities(
    table: Table, prefix: str, risks: pd.DataFrame, threshold: float | None
) -> tuple[pd.DataFrame, float | None, list[str]]:
    """The risks and the threshold from 0 to 1, where they can be; and remarks on them."""
    low, high, remarks = risks.min(axis=None), risks.max(axis=None), []
    if low < -_ROUNDING or high > 100 * (1 + _ROUNDING):
        remarks.append(
            f"The values of {prefix} are not probabilities, so only their order is judged."
        )
    else:
        if high > 1 + _ROUNDING:
            risks, threshold = risks / 100, threshold and threshold / 100
            also = "" if threshold is None else ", as was the threshold"
            remarks.append(
                f"The values of {prefix} pass 1, so they were read as percentages{also}."
            )
        risks = risks.clip(0, 1)
        if threshold is not None and not 0 < threshold < 1:
            raise MammokitError("--threshold is a risk on the model's own scale, such as 0.03.")
    return risks, threshold, [*remarks, *_about_years(table, prefix, risks)]


def _about_years(table: Table, prefix: str, risks: pd.DataFrame) -> Iterator[str]:
    if _name(prefix, 0) in table:
        yield (
            f"{_name(prefix, 0)} was not read, and {_name(prefix, 1)} is taken as the risk in the "
            "first year. If the columns count from 0, rename them."
        )
    if (after := _name(prefix, max(risks) + 1)) in table:
        yield f"{after} is empty, so the audit ends at year {max(risks)}."
    if falling := int((risks.diff(axis=1) < -_ROUNDING).any(axis=1).sum()):
        yield (
            f"In {count(falling, 'row')} {prefix} falls from one year to the next, "
            "which a cumulative risk cannot."
        )


def _about_times(time: Floats) -> Iterator[str]:
    if time.max() > _LONG_FOLLOW_UP:
        yield (
            f"Follow-up was read as years, and runs to {time.max():.0f}. "
            "If it is in months, these figures are wrong."
        )
    elif (time % 1 == 0).all():
        yield (
            "Follow-up is in whole years, and was read as exact: a cancer at 1 is within the "
            "first year, except in Mirai’s AUC and C, where it is in the second."
        )


def _follow_up(sources: Sources, settings: AuditSettings) -> tuple[pd.Series, pd.Series]:
    usual = "time" if "time" in sources and "time_years" not in sources else "time_years"
    column = settings.time or usual
    if not (settings.time or column in sources) or not (settings.event or "event" in sources):
        raise MammokitError(
            f"The audit needs each exam's follow-up. Name those columns of {sources.table.name} "
            "with --time and --event, or give a --cohort after running `mammokit label` on it."
        )
    time = sources.truth(settings.time, column, Table.number)
    event = sources.truth(settings.event, "event", Table.flag)
    holder = sources.holder(column)
    holder.refuse(
        time > _LONGEST_FOLLOW_UP, column, "Give the follow-up in years, not days or months."
    )
    why = "no time to cancer"
    if "time_reason" in sources and holder is sources.cohort:
        why = (f"{why}: " + holder.text("time_reason")).fillna(why)
    sources.leave_out(time.isna() | event.isna(), why)
    sources.leave_out(time < 0, "follow-up ends before the exam")
    return time, event


def _opening(
    analysis: Analysis,
    landmark: Analysis | None,
    models: dict[str, RiskReadings],
    settings: AuditSettings,
) -> list[str]:
    sentences = []
    for model, readings in models.items():
        found, called = analysis.overall(model), "the model" if len(models) == 1 else model
        name, ratio = f"auc@{readings.horizon}", found[f"oe_ratio@{readings.horizon}"]
        if pd.isna(found[name]["estimate"]):
            sentences.append(f"No AUC for {called}: {found[name]['note']}.")
            continue
        said = f"The {in_sentence(name)} of {called} is {figure(found[name])}."
        if found[name]["estimate"] < 0.5:
            said += f" {below_chance(found[name])}."
        if landmark and pd.notna((later := landmark.overall(model)[name])["estimate"]):
            said += (
                f" Without the cancers of the first {settings.landmark_days} days, "
                f"which measure detection, it is {figure(later)}."
            )
        if pd.notna(ratio["estimate"]):
            said += f" Observed over expected cancers is {figure(ratio)}{_verdict(ratio)}."
        sentences.append(said)
    return sentences


def _verdict(ratio: Mapping[str, float]) -> str:
    if ratio["upper"] < 1:
        return ": it overstates risk"
    return ": it understates risk" if ratio["lower"] > 1 else ""


def _add_curves(results: Results, models: dict[str, RiskReadings]) -> None:
    design, tables = results.exams.design(), defaultdict(list)
    figures = results.content["figures"] = {}
    for model, readings in models.items():
        tables["kaplan-meier"].append(survival := curves.by_risk_group(model, readings, design))
        figures[model] = {
            "survival": curves.survival_chart(survival),
            "at_risk": curves.each_year(survival),
            "calibration": [],
            "benefit": None,
        }
        if readings.are_probabilities and readings.horizon <= readings.time.max():
            tables["calibration"].append(calibration := curves.calibration(model, readings, design))
            tables["net-benefit"].append(benefit := curves.decision_curve(model, readings, design))
            figures[model]["calibration"] = curves.calibration_charts(calibration)
            figures[model]["benefit"] = curves.decision_chart(benefit)
    results.tables |= {name: pd.concat(parts, ignore_index=True) for name, parts in tables.items()}

"""The risk audit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mammokit.audit import report
from mammokit.audit.analysis import Analysis, analyse
from mammokit.audit.formats import figure, in_sentence
from mammokit.audit.risk import curves
from mammokit.audit.risk.readings import CALIBRATION, INDICES, RANKING, RiskReadings
from mammokit.audit.sample import Results, Sample
from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import UNSCORED, Sources
from mammokit.audit.units import Highest, twins
from mammokit.cohort.labels.settings import DAYS_IN_YEAR
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError

_YEARS = range(1, 11)
_OURS, _MIRAIS = "risk_", "{}_year_risk"
USUAL = ("risk_1", "risk_5", "1_year_risk")
_LONGEST_FOLLOW_UP = 60


def _columns(table: Table, prefix: str) -> dict[int, str]:
    """By year. The year stands where the prefix has `{}`, or else after it."""
    form, sided = prefix if "{}" in prefix else prefix + "{}", twins(table)
    names = {year: form.replace("{}", str(year)) for year in _YEARS}
    found = {year: name for year, name in names.items() if name in table or name in sided}
    if not found:
        table.require([names[1]])
    return found


def prepare(table: Table, settings: AuditSettings) -> tuple[AuditSettings, Highest]:
    usual = _MIRAIS if "1_year_risk" in table else _OURS
    settings = settings.model_copy(update={"risk": settings.risk or (usual,)})
    names = [name for prefix in settings.risk for name in _columns(table, prefix).values()]
    return settings, dict.fromkeys(names, Table.number)


def of_each_breast(sources: Sources, settings: AuditSettings) -> list[str]:
    risks = (name for prefix in settings.risk for name in _columns(sources.table, prefix).values())
    return [*risks, settings.event or "event"]


def audit(sample: Sample) -> Results:
    settings = sample.settings
    models, remarks = _read(sample)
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
    results.findings[:0] = [*_opening(analysis, landmark, models, settings), *remarks]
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


def _read(sample: Sample) -> tuple[dict[str, RiskReadings], list[str]]:
    sources, settings = sample.sources, sample.settings
    time, event = _follow_up(sources, settings)
    values = {
        prefix: pd.DataFrame(
            {
                year: sources.table.number(name)
                for year, name in _columns(sources.table, prefix).items()
            }
        )
        for prefix in settings.risk
    }
    for risks in values.values():
        sources.leave_out(risks.isna().any(axis=1), UNSCORED)
    rows, models, remarks = sources.kept, {}, []
    for (prefix, risks), threshold in zip(
        values.items(), settings.thresholds(settings.risk).values(), strict=True
    ):
        risks = risks[rows]
        if 1 < risks.max(axis=None) <= 100 and risks.min(axis=None) >= 0:
            risks, threshold = risks / 100, threshold and threshold / 100
            remarks.append(
                f"The values of {prefix} pass 1, so they were read as percentages, "
                "as was any threshold."
            )
        if threshold is not None and not 0 < threshold < 1:
            raise MammokitError("--threshold is a risk on the model's own scale, such as 0.03.")
        if falling := int((risks.diff(axis=1) < -1e-6).any(axis=1).sum()):
            remarks.append(
                f"In {falling:,} rows {prefix} falls from one year to the next, "
                "which a cumulative risk cannot."
            )
        by_year = {year: each.to_numpy() for year, each in risks.items()}
        models[prefix] = RiskReadings(
            time[rows].to_numpy(), event[rows].to_numpy(bool), by_year, threshold
        )
    return models, remarks


def _follow_up(sources: Sources, settings: AuditSettings) -> tuple[pd.Series, pd.Series]:
    column = settings.time or (
        "time" if "time" in sources and "time_years" not in sources else "time_years"
    )
    if not (settings.time or column in sources) or not (settings.event or "event" in sources):
        raise MammokitError(
            f"The audit needs each exam's follow-up. Name those columns of {sources.table.name} "
            "with --time and --event, or give a --cohort after running `mammokit label` on it."
        )
    time, event = (
        sources.truth(settings.time, column, Table.number),
        sources.truth(settings.event, "event", Table.flag),
    )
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
            said += " That is worse than chance, and is shown as it is."
        if landmark and pd.notna((later := landmark.overall(model)[name])["estimate"]):
            said += (
                f" Without the cancers of the first {settings.landmark_days} days, "
                f"which measure detection, it is {figure(later)}."
            )
        if pd.notna(ratio["estimate"]):
            verdict = ": it overstates risk" * (ratio["upper"] < 1) + ": it understates risk" * (
                ratio["lower"] > 1
            )
            said += f" Observed over expected cancers is {figure(ratio)}{verdict}."
        sentences.append(said)
    return sentences


def _add_curves(results: Results, models: dict[str, RiskReadings]) -> None:
    design = results.exams.design()
    tables: dict[str, list[pd.DataFrame]] = {
        "kaplan-meier": [],
        "calibration": [],
        "net-benefit": [],
    }
    figures: dict[str, dict[str, object]] = {}
    results.content["figures"] = figures
    for model, readings in models.items():
        tables["kaplan-meier"].append(survival := curves.by_risk_group(model, readings, design))
        yearly = survival[survival["time"] % 1 == 0]
        shown = {"survival": curves.survival_chart(survival), "at_risk": yearly.to_dict("records")}
        figures[model] = shown | {"calibration": [], "benefit": None}
        if readings.are_probabilities and readings.horizon <= readings.time.max():
            tables["calibration"].append(calibration := curves.calibration(model, readings, design))
            tables["net-benefit"].append(benefit := curves.decision_curve(model, readings, design))
            figures[model] |= {
                "calibration": curves.calibration_charts(calibration),
                "benefit": curves.decision_chart(benefit),
            }
    results.tables |= {
        name: pd.concat(parts, ignore_index=True) for name, parts in tables.items() if parts
    }

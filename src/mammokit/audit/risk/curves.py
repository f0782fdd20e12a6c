"""Calibration, Kaplan-Meier and decision curves."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mammokit.audit.charts import Axis, Chart, Series, diagonal
from mammokit.audit.formats import number, score
from mammokit.audit.risk.readings import FEWEST_FOR_FIT, RiskReadings
from mammokit.stats import risk_calibration
from mammokit.stats.arrays import Flags, Floats, Integers, quantiles
from mammokit.stats.bootstrap import Design
from mammokit.stats.survival import FollowUp, kaplan_meier
from mammokit.stats.yearly import benefit

_RISK_GROUPS = {"lowest quarter": 0.25, "middle half": 0.75, "next 15%": 0.9, "highest tenth": 1.0}
_STEPS_A_YEAR = 48
_Point = tuple[float, float, float, float]  # predicted, observed, and its limits


def calibration(model: str, readings: RiskReadings, design: Design) -> pd.DataFrame:
    """For each year, the smooth curve and the Kaplan-Meier risk in each tenth of predicted risk."""
    rows = []
    for year in readings.risks:
        cases = design[readings.positive_at(year)].count_women()
        if year <= readings.horizon and cases >= FEWEST_FOR_FIT:
            rows += [(model, year, "curve", *each) for each in _smooth(readings, design, year)]
            rows += [(model, year, "tenth", *each) for each in _tenths(readings, design, year)]
    columns = ["model", "horizon", "kind", "predicted", "observed", "lower", "upper"]
    return pd.DataFrame(rows, columns=columns)


def _smooth(readings: RiskReadings, design: Design, year: int) -> Iterator[_Point]:
    follow_up, risk = FollowUp(readings.time, readings.event, design, [year]), readings.risks[year]
    if risk_calibration.has_certainties(follow_up, risk, year):
        return
    if curve := risk_calibration.smooth(follow_up, risk, year):
        low, high = quantiles(risk, design.weights, [0.005, 0.995])
        grid = np.linspace(low, high, 50)
        lower, upper = np.quantile(curve.simulated(grid), [0.025, 0.975], axis=1)
        yield from zip(grid, curve.observed(grid), lower, upper, strict=True)


def _tenths(readings: RiskReadings, design: Design, year: int) -> Iterator[_Point]:
    risk = readings.risks[year]
    tenths = np.searchsorted(quantiles(risk, design.weights, np.arange(1, 10) / 10), risk)
    for own in (tenths == tenth for tenth in np.unique(tenths)):
        predicted = float(np.average(risk[own], weights=design.weights[own]))
        yield predicted, _risk(readings, design, own, year), np.nan, np.nan


def _risk(readings: RiskReadings, design: Design, rows: Flags, year: int) -> float:
    time, event = readings.time[rows], readings.event[rows]
    return float(kaplan_meier(time, event, design.weights[rows], [year])[0])


def calibration_charts(table: pd.DataFrame) -> list[Chart]:
    charts = []
    for year, rows in table.groupby("horizon"):
        axis = Axis.around([0, *rows["predicted"], *rows["observed"]], is_share=True)
        curve, tenths = (rows[rows["kind"] == kind] for kind in ("curve", "tenth"))
        band = curve["lower"], curve["upper"]
        series = [
            diagonal(axis),
            Series("", curve["predicted"], curve["observed"], 0, "line", *band),
            Series("", tenths["predicted"], tenths["observed"], 0, "dots"),
        ]
        x, y = replace(axis, title="Predicted risk"), replace(axis, title="Observed risk")
        charts.append(Chart(f"Calibration at year {year}", x, y, series))
    return charts


def by_risk_group(model: str, readings: RiskReadings, design: Design) -> pd.DataFrame:
    """Kaplan-Meier risk over time, either side of the threshold or else by percentile."""
    risk, threshold = readings.risks[readings.horizon], readings.threshold
    if threshold is None:
        names, group = _by_percentile(risk, design.weights)
    else:
        cut = number(threshold, "share") if readings.are_probabilities else score(threshold)
        names, group = [f"under {cut}", f"{cut} or more"], (risk >= threshold).astype(np.intp)
    return by_group(model, readings, design, names, group)


def by_group(
    model: str, readings: RiskReadings, design: Design, names: list[str], group: Integers
) -> pd.DataFrame:
    times = np.arange(readings.horizon * _STEPS_A_YEAR + 1) / _STEPS_A_YEAR
    parts = []
    for at in np.unique(group):
        own = group == at
        time = readings.time[own]
        observed = kaplan_meier(time, readings.event[own], design.weights[own], times.tolist())
        at_risk = len(time) - np.searchsorted(np.sort(time), times)
        curve = {"time": times, "risk": observed, "at_risk": at_risk}
        parts.append(pd.DataFrame({"model": model, "group": names[at], **curve}))
    return pd.concat(parts, ignore_index=True)


def _by_percentile(risk: Floats, weights: Floats) -> tuple[list[str], Integers]:
    """Tied risks stay together, so the groups may not be the ones that have names."""
    wanted = list(_RISK_GROUPS.values())
    group = np.searchsorted(quantiles(risk, weights, wanted), risk)
    reached = np.bincount(group, weights, len(wanted)).cumsum() / weights.sum()
    if np.abs(reached - wanted).max() < 0.02:
        return list(_RISK_GROUPS), group
    return [f"percentiles {a:.0f}–{b:.0f}" for a, b in pairwise([0, *100 * reached])], group


def each_year(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table[table["time"] % 1 == 0].to_dict("records")


def survival_chart(table: pd.DataFrame) -> Chart:
    x = Axis(0, table["time"].max(), 1, title="Years from the exam")
    y = Axis.around([0, table["risk"].max() or 0.01], is_share=True, title="With cancer")
    series = [
        Series(name, np.repeat(rows["time"], 2)[1:], np.repeat(rows["risk"], 2)[:-1], at)
        for at, (name, rows) in enumerate(table.groupby("group", sort=False))
    ]
    return Chart("Cancers by predicted risk (Kaplan-Meier)", x, y, series)


def decision_curve(model: str, readings: RiskReadings, design: Design) -> pd.DataFrame:
    year, everyone = readings.horizon, np.ones(len(readings.time), bool)
    risk, rows = readings.risks[year], []
    top = min(0.99, float(quantiles(risk, design.weights, 0.99)))
    overall = _risk(readings, design, everyone, year)
    for threshold in np.linspace(0, top, 41):
        own = risk >= threshold
        share = design.weights[own].sum() / design.weights.sum()
        gains = benefit(np.array([_risk(readings, design, own, year), overall]), threshold)
        rows.append((model, year, threshold, share * gains[0], gains[1]))
    columns = ["model", "horizon", "threshold", "net_benefit", "flagging_all"]
    return pd.DataFrame(rows, columns=columns)


def decision_chart(table: pd.DataFrame) -> Chart:
    gains = table["net_benefit"]
    x = Axis.around(table["threshold"], is_share=True, title="Threshold")
    y = Axis.around([0, *gains.clip(lower=-0.2 * gains.max())], title="Net benefit")
    everyone = table[table["flagging_all"] >= y.low].sort_values("threshold")
    series = [Series("flagging everyone", everyone["threshold"], everyone["flagging_all"], -1)]
    models = table.groupby("model", sort=False)
    for at, (name, rows) in enumerate(models):
        called = name if len(models) > 1 else "the model"
        series.append(Series(called, rows["threshold"], rows["net_benefit"], at))
    return Chart(f"Net benefit at year {table['horizon'].iloc[0]}", x, y, series)

"""Calibration, Kaplan-Meier and decision curves."""

import numpy as np
import pandas as pd

from mammokit.audit.charts import Axis, Chart, Series, diagonal
from mammokit.audit.formats import number
from mammokit.audit.risk.readings import FEWEST_FOR_FIT, RiskReadings
from mammokit.stats import risk_calibration
from mammokit.stats.arrays import Flags, quantiles
from mammokit.stats.bootstrap import Design
from mammokit.stats.survival import FollowUp, kaplan_meier
from mammokit.stats.yearly import benefit

_RISK_GROUPS = {"lowest quarter": 0.25, "middle half": 0.75, "next 15%": 0.9, "highest tenth": 1.0}
_STEPS_A_YEAR = 48


def calibration(model: str, readings: RiskReadings, design: Design) -> pd.DataFrame:
    """For each year, the smooth curve and the Kaplan-Meier risk in each tenth of predicted risk."""
    rows = []
    for year, risk in readings.risks.items():
        cases = design[readings.positive_at(year)].count_women()
        if year > readings.time.max() or cases < FEWEST_FOR_FIT:
            continue
        follow_up = FollowUp(readings.time, readings.event, design, [year])
        if curve := risk_calibration.smooth(follow_up, risk, year):
            low, high = quantiles(risk, design.weights, [0.005, 0.995])
            grid = np.linspace(low, high, 50)
            limits = np.quantile(curve.simulated(grid), [0.025, 0.975], axis=1)
            rows += [
                (model, year, "curve", *each)
                for each in zip(grid, curve.observed(grid), *limits, strict=True)
            ]
        tenths = np.searchsorted(
            np.unique(quantiles(risk, design.weights, np.arange(1, 10) / 10)), risk
        )
        for own in (tenths == tenth for tenth in np.unique(tenths)):
            predicted = np.average(risk[own], weights=design.weights[own])
            rows.append(
                (
                    model,
                    year,
                    "tenth",
                    predicted,
                    _risk(readings, design, own, year),
                    np.nan,
                    np.nan,
                )
            )
    return pd.DataFrame(
        rows, columns=["model", "horizon", "kind", "predicted", "observed", "lower", "upper"]
    )


def _risk(readings: RiskReadings, design: Design, rows: Flags, year: int) -> float:
    return float(
        kaplan_meier(readings.time[rows], readings.event[rows], design.weights[rows], [year])[0]
    )


def calibration_charts(table: pd.DataFrame) -> list[Chart]:
    charts = []
    for year, rows in table.groupby("horizon"):
        top = Axis.around([0, *rows["predicted"], *rows["observed"]], is_share=True)
        curve, tenths = (rows[rows["kind"] == kind] for kind in ("curve", "tenth"))
        series = [
            diagonal(top),
            Series(
                "", curve["predicted"], curve["observed"], 0, "line", curve["lower"], curve["upper"]
            ),
            Series("", tenths["predicted"], tenths["observed"], 0, "dots"),
        ]
        x, y = (
            Axis(0, top.high, top.step, True, title)
            for title in ("Predicted risk", "Observed risk")
        )
        charts.append(Chart(f"Calibration at year {year}", x, y, series))
    return charts


def by_risk_group(model: str, readings: RiskReadings, design: Design) -> pd.DataFrame:
    """Kaplan-Meier risk over time, either side of the threshold or else by percentile."""
    risk = readings.risks[readings.horizon]
    if readings.threshold is None:
        edges = quantiles(risk, design.weights, list(_RISK_GROUPS.values()))
        names, group = list(_RISK_GROUPS), np.searchsorted(edges, risk)
    else:
        cut = number(readings.threshold, "share")
        names, group = (
            [f"under {cut}", f"{cut} or more"],
            (risk >= readings.threshold).astype(np.intp),
        )
    times = np.arange(readings.horizon * _STEPS_A_YEAR + 1) / _STEPS_A_YEAR
    parts = []
    for at in np.unique(group):
        own = group == at
        time = readings.time[own]
        observed = kaplan_meier(time, readings.event[own], design.weights[own], times.tolist())
        at_risk = len(time) - np.searchsorted(np.sort(time), times)
        columns = {
            "model": model,
            "group": names[at],
            "time": times,
            "risk": observed,
            "at_risk": at_risk,
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def survival_chart(table: pd.DataFrame) -> Chart:
    x = Axis(0, table["time"].max(), 1, title="Years from the exam")
    y = Axis.around([0, *table["risk"]], is_share=True, title="With cancer")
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
    return pd.DataFrame(
        rows, columns=["model", "horizon", "threshold", "net_benefit", "flagging_all"]
    )


def decision_chart(table: pd.DataFrame) -> Chart:
    x = Axis.around(table["threshold"], is_share=True, title="Threshold")
    y = Axis.around(
        [0, *table["net_benefit"].clip(lower=-0.2 * table["net_benefit"].max())],
        title="Net benefit",
    )
    everyone = table[table["flagging_all"] >= y.low]
    series = [
        Series("flagging everyone", everyone["threshold"], everyone["flagging_all"], -1),
        Series("the model", table["threshold"], table["net_benefit"]),
    ]
    return Chart(f"Net benefit at year {table['horizon'].iloc[0]}", x, y, series)

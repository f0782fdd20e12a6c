"""How figures are written in reports."""

from typing import Any

import pandas as pd

NONE = "–"
_SHARES = ("accuracy", "dense_accuracy", "off_by_two")


def number(value: float, metric: str) -> str:
    if pd.isna(value):
        return NONE
    if metric in _SHARES:
        form = ".2%" if 0 < value < 0.001 else ".1%"
    else:
        form = ".3f" if metric.endswith("auc") else ".2f"
    return format(value, "z" + form).replace("-", "−")


def limits(row: Any) -> str:
    if pd.isna(row["lower"]):
        return ""
    return f"{number(row['lower'], row['metric'])} to {number(row['upper'], row['metric'])}"


def figure(row: Any) -> str:
    value = number(row["estimate"], row["metric"])
    return f"{value} (95% interval {limits(row)})" if limits(row) else value


def gap(metric: str, size: float) -> str:
    return f"{100 * size:.1f} points" if metric in _SHARES else number(size, metric)


def p_value(p: float) -> str:
    return NONE if pd.isna(p) else "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"

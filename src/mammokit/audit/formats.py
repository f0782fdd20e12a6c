"""How metrics are named, and figures written, in reports."""

from typing import Any

import pandas as pd

from mammokit.core.vocabulary import DESCRIPTORS, OUTCOMES, PATHOLOGIES

NONE = "–"
NAMES = {
    "accuracy": "Accuracy",
    "kappa_linear": "Linear κ",
    "macro_auc": "Macro AUC",
    "off_by_two": "More than one class off",
    "dense_accuracy": "Dense accuracy",
    "dense_kappa": "Dense κ",
    "dense_auc": "Dense AUC",
    "auc": "AUC",
    "average_precision": "Average precision",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "fpr": "False-positive rate",
    "fnr": "False-negative rate",
    "flag_rate": "Flag rate",
    "detection_rate": "Cancers per 1,000",
    "auc_mirai": "Mirai’s AUC",
    "auc_dbt": "The tomosynthesis paper’s AUC",
    "c_harrell": "Harrell’s C",
    "c_uno": "Uno’s C",
    "c_mirai": "Mirai’s C",
    "c_lmv": "LMV-Net’s C",
    "brier": "Brier score",
    "ipa": "IPA",
    "oe_ratio": "Observed/expected",
    "calibration_slope": "Calibration slope",
    "ici": "ICI",
    "net_benefit": "Net benefit",
}
_SHARES = (
    *("accuracy", "dense_accuracy", "off_by_two", "sensitivity", "specificity"),
    *("ppv", "npv", "fpr", "fnr", "flag_rate", "ipa", "share"),
)
_CODES = {*OUTCOMES, *PATHOLOGIES, *DESCRIPTORS, "cancer_type", "finding_type"}
_FORMS = dict.fromkeys(("brier", "ici", "net_benefit"), ".4f") | dict.fromkeys(
    ("kappa_linear", "dense_kappa", "oe_ratio", "calibration_slope"), ".2f"
)


def metric_and_horizon(name: str) -> tuple[str, int | None]:
    """`auc@5` is the AUC at five years."""
    metric, _, horizon = name.partition("@")
    return metric, int(horizon) if horizon else None


def title(name: str) -> str:
    metric, horizon = metric_and_horizon(name)
    return NAMES[metric] + (f" at {horizon} year{'s' * (horizon > 1)}" if horizon else "")


def in_sentence(name: str) -> str:
    text = title(name)
    return text if text[1].isupper() or "’" in text else text[0].lower() + text[1:]


def words(name: str) -> str:
    """One of our own codes as words. A user's name stays as it is."""
    return (
        name.replace("_", " ").replace("screen detected", "screen-detected")
        if name in _CODES
        else name
    )


def is_share(name: str) -> bool:
    return metric_and_horizon(name)[0] in _SHARES


def number(value: float, name: str) -> str:
    metric = metric_and_horizon(name)[0]
    if pd.isna(value):
        return NONE
    if metric == "detection_rate":
        value, form = 1000 * value, ".1f"
    elif metric in _SHARES:
        form = ".2%" if 0 < min(abs(value), abs(1 - value)) < 0.005 else ".1%"
    else:
        form = _FORMS.get(metric, ".3f")
    return format(value, "z" + form).replace("-", "−")


def score(value: float) -> str:
    if pd.isna(value):
        return NONE
    return format(value, ".3g" if abs(value) < 999.5 else ",.0f").replace("-", "−")


def limits(row: Any) -> str:
    if pd.isna(row["lower"]):
        return ""
    return f"{number(row['lower'], row['metric'])} to {number(row['upper'], row['metric'])}"


def figure(row: Any) -> str:
    value = number(row["estimate"], row["metric"])
    if limits(row):
        return f"{value} (95% interval {limits(row)})"
    return value if pd.isna(row["estimate"]) else f"{value} (no interval)"


def below_chance(auc: Any) -> str:
    """Of an AUC under 0.5."""
    verdict = "worse" if auc["upper"] < 0.5 else "no better"
    return f"That is {verdict} than chance, and is shown as it is"


def gap(name: str, size: float) -> str:
    return f"{100 * size:.1f} points" if is_share(name) else number(size, name)


def p_value(p: float) -> str:
    return NONE if pd.isna(p) else "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"

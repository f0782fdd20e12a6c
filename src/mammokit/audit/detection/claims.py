"""A vendor's claimed figures beside the local ones."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mammokit.audit.findings import listed
from mammokit.audit.formats import in_sentence, number
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.settings import read_yaml
from mammokit.core.tables import TABLE_SUFFIXES, read_table
from mammokit.core.vocabulary import Spellings
from mammokit.stats.classification import predictive_values

_METRICS: Spellings = {
    "auc": ("auroc",),
    "average_precision": (),
    "sensitivity": ("recall", "tpr"),
    "specificity": ("tnr",),
    "ppv": ("precision",),
    "npv": (),
    "fpr": (),
    "fnr": (),
    "flag_rate": ("recall rate",),
}
_LIMITS = ["estimate", "lower", "upper"]


def read_claims(path: Path, conventions: Conventions) -> pd.DataFrame:
    """From a table of `metric`, `estimate` and perhaps limits, or the same in YAML."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        table = read_table(path, ["metric", *_LIMITS], conventions)
    else:
        given = {name: _limits(value) for name, value in read_yaml(path).items()}
        frame = pd.DataFrame(list(given.values()), range(1, len(given) + 1), _LIMITS, dtype=object)
        table = Table(frame.assign(metric=list(given)), str(path))
    table.require(["metric", "estimate"])
    metric = table.code("metric", _METRICS)
    table.refuse(metric.isna() | metric.duplicated(), "metric", "Give each metric once.")
    claims = pd.DataFrame(
        {name: table.number(name, is_small=True) for name in _LIMITS if name in table}
    )
    claims = claims.reindex(columns=_LIMITS)
    # An AUC is often a fraction beside percentages. Among rates, 0.9 could then be either.
    is_percent, is_rate = claims["estimate"] > 1, ~metric.isin(["auc", "average_precision"])
    is_bare = ~table.text("estimate").str.endswith("%")
    if (is_percent & is_rate).any():
        remedy = "Other rates are percentages. Write them all with % or all as shares."
        table.refuse(is_rate & is_bare & (claims["estimate"] <= 1), "estimate", remedy)
    claims = claims.div(np.where(is_percent, 100, 1), axis=0)
    low, estimate, high = claims["lower"], claims["estimate"], claims["upper"]
    table.refuse(~estimate.between(0, 1), "estimate", "Give a share, such as 0.86.")
    table.refuse(
        (low > estimate) | (high < estimate) | (high > 1),
        "estimate",
        "Its lower and upper limits must lie either side of it, on the same scale.",
    )
    return claims.set_axis(metric)


def _limits(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [value.get(name) for name in _LIMITS]
    return [*(value if isinstance(value, list) else [value]), None, None][:3]


def beside(
    claims: pd.DataFrame, model: str, ours: dict[str, dict[str, Any]], prevalence: float
) -> pd.DataFrame:
    """`restated` is what the claimed sensitivity and specificity would give at this prevalence."""
    claimed = claims["estimate"].to_dict()
    for name, opposite in (("sensitivity", "fnr"), ("specificity", "fpr")):
        if opposite in claimed:
            claimed.setdefault(name, 1 - claimed[opposite])
    restated = predictive_values(
        claimed.get("sensitivity", np.nan), claimed.get("specificity", np.nan), prevalence
    )
    rows = []
    for metric in _METRICS:
        if metric in claims.index or pd.notna(restated.get(metric)):
            theirs = claims.reindex([metric]).iloc[0]
            own = {name: ours[metric][name] for name in _LIMITS}
            rows.append(
                {"model": model, "metric": metric, "claimed": theirs["estimate"]}
                | {"claimed_lower": theirs["lower"], "claimed_upper": theirs["upper"]}
                | {"restated": restated.get(metric, np.nan), **own}
            )
    return pd.DataFrame(rows)


def verdict(table: pd.DataFrame) -> str:
    rows = table[
        table["metric"].isin(["auc", "sensitivity", "specificity"]) & table["lower"].notna()
    ]
    verdicts: dict[str, list[str]] = {"falls short of": [], "exceeds": [], "is consistent with": []}
    for row in rows.itertuples():
        # The two intervals' near halves add as independent errors do.
        below = np.hypot(row.upper - row.estimate, np.nan_to_num(row.claimed - row.claimed_lower))
        above = np.hypot(row.estimate - row.lower, np.nan_to_num(row.claimed_upper - row.claimed))
        gap = row.estimate - row.claimed
        said = (
            "falls short of" if gap < -below else "exceeds" if gap > above else "is consistent with"
        )
        verdicts[said].append(f"{in_sentence(row.metric)} ({number(row.claimed, row.metric)})")
    parts = (f"{said} the claimed {listed(names)}" for said, names in verdicts.items() if names)
    return "; it ".join(parts)

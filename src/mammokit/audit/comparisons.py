"""The rows of `comparisons.csv`. A model's groups are one family of tests, and models another."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from mammokit.audit.formats import metric_and_horizon
from mammokit.audit.subgroups import OVERALL
from mammokit.stats import differences
from mammokit.stats.bootstrap import Estimate

REST = "rest"
FEWEST_FOR_COMPARISON = 20
SIGNIFICANCE = 0.05
PRIMARY, EXPLORATORY = "primary", "exploratory"
COLUMNS = [
    *("kind", "factor", "metric", "horizon", "a", "b"),
    *("difference", "lower", "upper", "p", "p_adjusted", "model", "family", "note"),
]
Row = dict[str, Any]


def _named(name: str) -> Row:
    return dict(zip(("metric", "horizon"), metric_and_horizon(name), strict=True))


def of_group(
    key: tuple[str, str, str, str, bool],
    own: Estimate | None,
    rest: Estimate | None,
    is_primary: bool,
) -> Row:
    model, factor, group, name, _ = key
    row = _named(name) | {"kind": "groups", "model": model, "factor": factor, "a": group, "b": REST}
    row["family"] = PRIMARY if is_primary else EXPLORATORY
    if not (own and rest):
        return row | {"note": "the figure cannot be had on both sides"}
    if min(own.measure.support, rest.measure.support) < FEWEST_FOR_COMPARISON:
        note = f"not tested: it rests on fewer than {FEWEST_FOR_COMPARISON} women"
        return row | {"difference": own.value - rest.value, "note": note}
    note_if_any = None if is_primary else "exploratory: p is not corrected"
    return row | {"test": differences.between_groups(own, rest), "note": note_if_any}


def of_models(a: str, b: str, name: str, first: Estimate | None, second: Estimate | None) -> Row:
    row = _named(name) | {"kind": "models", "factor": OVERALL, "a": a, "b": b, "family": PRIMARY}
    if not (first and second):
        return row | {"note": "the figure cannot be had for both models"}
    if min(first.measure.support, second.measure.support) < 5:
        note = "not tested: it rests on fewer than 5 women"
        return row | {"difference": first.value - second.value, "note": note}
    return row | {"test": differences.paired(first, second)}


def table(rows: Sequence[Row]) -> pd.DataFrame:
    families = defaultdict(list)
    for row in rows:
        if test := row.get("test"):
            row |= {"difference": test.value, "p": test.p}
            if test.interval:
                row["lower"], row["upper"] = test.interval
            else:
                row["note"] = "no interval: the two never differ"
            if row["family"] == PRIMARY:
                families[row.get("model")].append(row)
    for family in families.values():
        for row, p in zip(family, differences.adjust([row["test"] for row in family]), strict=True):
            row["p_adjusted"] = p
    numbers = dict.fromkeys(("difference", "lower", "upper", "p", "p_adjusted"), float)
    return pd.DataFrame(rows, columns=COLUMNS).astype(numbers | {"horizon": "Int64"})

"""What the comparisons show, in plain sentences."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import pandas as pd

from mammokit.audit.analysis import name_of
from mammokit.audit.comparisons import PRIMARY, SIGNIFICANCE
from mammokit.audit.formats import gap, in_sentence, metric_and_horizon, number

# An interval that still allows a larger gap than this rules out nothing worth saying.
_LARGEST_BOUND = {"specificity": 0.05, "auc": 0.1, "dense_auc": 0.1}
_OTHERWISE = 0.15
_MOST_NAMED = 6


def about_groups(comparisons: pd.DataFrame, model: str) -> list[str]:
    """For each factor and metric: a gap, no gap larger than some size, or cannot tell."""
    tests = comparisons[(comparisons["model"] == model) & (comparisons["family"] == PRIMARY)]
    sentences = []
    for factor, rows in tests.groupby("factor", sort=False):
        if rows["p"].isna().all():
            parts = ["cannot tell. It takes two groups that are large enough to compare."]
        else:
            parts = [_of_metric(each) for _, each in rows.groupby("metric", sort=False)]
        text = " ".join([parts[0], *(part[0].upper() + part[1:] for part in parts[1:])])
        sentences.append(f"By {factor}: {text}")
    return sentences


def _of_metric(tests: pd.DataFrame) -> str:
    name = name_of(tests.iloc[0])
    is_gap = tests["p_adjusted"] < SIGNIFICANCE
    # Two groups that do not overlap are each other's rest, so their gap stands twice.
    if len(tests) == 2 and is_gap.all() and abs(tests["difference"].sum()) < 1e-12:
        lower, higher = (row for _, row in tests.sort_values("difference").iterrows())
        size = gap(name, abs(lower["difference"]))
        return (
            f"a gap in {in_sentence(name)}, which is {size} lower for {lower['a']} "
            f"than for {higher['a']}."
        )
    bound = tests[["lower", "upper"]].abs().max(axis=1)
    is_bounded = ~is_gap & (bound <= _largest_bound(name))
    bounded, unknown = (
        tests.loc[rows, "a"].tolist() for rows in (is_bounded, ~is_gap & ~is_bounded)
    )
    parts = []
    if is_gap.any():
        sizes = [
            f"{_signed(name, row.difference)} for {row.a}" for row in tests[is_gap].itertuples()
        ]
        parts.append(f"a gap in {in_sentence(name)}, which is {listed(sizes)} than for the rest")
    if bounded:
        metric = "" if parts else f" in {in_sentence(name)}"
        whom = "" if is_bounded.all() else f" for {listed(bounded)}"
        parts.append(f"{_no_gap(name, bound[is_bounded].max())}{metric}{whom}")
    if unknown:
        parts.append(f"cannot tell for {listed(unknown) if parts else in_sentence(name)}")
    return "; ".join(parts) + "."


def _no_gap(name: str, bound: float) -> str:
    """Rounded up, or it would claim more than the intervals show."""
    steps = 10 ** len(number(0, name).partition(".")[2].replace("%", "00"))
    return f"no gap larger than {gap(name, ceil(bound * steps) / steps)}"


def _signed(name: str, difference: float) -> str:
    return f"{gap(name, abs(difference))} {'lower' if difference < 0 else 'higher'}"


def listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def about_case_mix(
    comparisons: pd.DataFrame, adjusted: pd.DataFrame, model: str, columns: Sequence[str]
) -> list[str]:
    """What becomes of each gap, and any that only the adjustment shows."""
    key = ["model", "factor", "a", "metric"]
    both = adjusted[adjusted["model"] == model].merge(
        comparisons[[*key, "p_adjusted"]], on=key, suffixes=("", "_before")
    )
    parts = []
    for row in both.to_dict("records"):
        was, remains = (row[name] < SIGNIFICANCE for name in ("p_adjusted_before", "p_adjusted"))
        if row["factor"] not in columns and (was or remains):
            parts.append(f"for {row['factor']} {row['a']}, {_after(row, was, remains)}")
    otherwise = "no new gap appears" if both["p"].notna().any() else "cannot tell"
    return [f"Allowing for {listed(columns)}: {'; '.join(parts) or otherwise}."]


def _after(row: dict[str, Any], was: bool, remains: bool) -> str:
    name = name_of(row)
    metric = in_sentence(name)
    if remains:
        size = _signed(name, row["difference"])
        return f"a gap in {metric} {'remains' if was else 'appears'} ({size})"
    bound = max(abs(row["lower"]), abs(row["upper"]))
    if not bound <= _largest_bound(name):
        return f"cannot tell whether the gap in {metric} remains"
    return f"{_no_gap(name, bound)} in {metric} remains"


def _largest_bound(name: str) -> float:
    return _LARGEST_BOUND.get(metric_and_horizon(name)[0], _OTHERWISE)


def about_models(comparisons: pd.DataFrame, values: dict[str, float], name: str) -> list[str]:
    """The best model by one metric, against each of the others."""
    best = max(values, key=lambda model: values[model] if pd.notna(values[model]) else -1)
    tests = comparisons[
        (comparisons["kind"] == "models")
        & ((comparisons["a"] == best) | (comparisons["b"] == best))
    ]
    verdicts: dict[bool, list[str]] = {True: [], False: []}
    for row in tests.to_dict("records"):
        if name_of(row) == name:
            other = row["b"] if row["a"] == best else row["a"]
            verdicts[row["p_adjusted"] < SIGNIFICANCE].append(
                f"{other} ({number(values[other], name)})"
            )
    if pd.isna(values[best]) or not any(verdicts.values()):
        return []
    parts = [f"{best} has the highest {in_sentence(name)}, {number(values[best], name)}."]
    parts += [f"A gap to {listed(verdicts[True])}."] if verdicts[True] else []
    parts += [f"Cannot tell it from {listed(verdicts[False])}."] if verdicts[False] else []
    return [" ".join(parts)]

"""An audit's conclusions, in plain sentences."""

import pandas as pd

from mammokit.audit.analysis import Analysis
from mammokit.audit.density import METRIC_NAMES
from mammokit.audit.formats import figure, gap
from mammokit.audit.subgroups import OVERALL

SIGNIFICANCE = 0.05


def conclude(analysis: Analysis, model: str) -> list[str]:
    metrics = analysis.metrics[analysis.metrics["model"] == model]
    overall = metrics[metrics["factor"] == OVERALL].set_index("metric", drop=False)
    sentences = []
    if pd.notna(overall.at["accuracy", "estimate"]):
        sentences.append(
            f"The model gave the radiologist's category in {figure(overall.loc['accuracy'])} of "
            f"exams, and agreed on dense or not in {figure(overall.loc['dense_accuracy'])}."
        )
    else:
        sentences.append(
            "The model gives a score and no category, so only its ranking of dense above "
            "non-dense breasts is judged. To get categories, run mammokit adapt."
        )
    comparisons = analysis.comparisons[analysis.comparisons["model"] == model]
    for factor in metrics["factor"].unique()[1:]:
        sentences.append(_by_factor(factor, comparisons[comparisons["factor"] == factor]))
    return sentences


def _by_factor(factor: str, comparisons: pd.DataFrame) -> str:
    tested = comparisons.dropna(subset="p")
    if tested.empty:
        return f"By {factor}: cannot tell. It takes two groups that are large enough to compare."
    gaps = tested[tested["p_adjusted"] < SIGNIFICANCE]
    if comparisons["a"].nunique() == 2:  # Each is the other's rest, so every gap stands twice.
        gaps = gaps[gaps["difference"] < 0]
    if gaps.empty:
        first = tested[tested["metric"] == tested["metric"].iloc[0]]
        metric, widest = first["metric"].iloc[0], first[["lower", "upper"]].abs().max(axis=None)
        finding = (
            f"no gap found, though one of up to {gap(metric, widest)} in {_named(metric)} "
            "cannot be ruled out."
        )
    else:
        finding = "a gap. " + " ".join(
            f"For {row.a}, {_named(row.metric)} is {gap(row.metric, abs(row.difference))} "
            f"{'lower' if row.difference < 0 else 'higher'} than for the rest."
            for row in gaps.itertuples()
        )
    untested = comparisons.loc[~comparisons["a"].isin(tested["a"]), "a"].unique()
    small = f" Too small to compare: {', '.join(untested)}." if len(untested) else ""
    return f"By {factor}: {finding}{small}"


def _named(metric: str) -> str:
    name = METRIC_NAMES[metric]
    return name[0].lower() + name[1:]

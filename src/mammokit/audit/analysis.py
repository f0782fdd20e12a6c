"""Every metric of every model in every group, with intervals and comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from mammokit.audit.settings import Uncertainty
from mammokit.audit.subgroups import OVERALL, in_order
from mammokit.stats import bootstrap, differences
from mammokit.stats.arrays import Flags, Floats
from mammokit.stats.bootstrap import Design, Estimate, Measure
from mammokit.stats.intervals import interval

REST = "rest"
FEWEST_FOR_COMPARISON = 20
METRICS_COLUMNS = [
    *("model", "factor", "group", "metric", "horizon"),
    *("estimate", "lower", "upper", "n", "n_positive", "note"),
]
COMPARISONS_COLUMNS = [
    *("kind", "factor", "metric", "horizon", "a", "b"),
    *("difference", "lower", "upper", "p", "p_adjusted", "model", "note"),
]


class Readings(Protocol):
    """One model's answers beside the truth, row by row."""

    COMPARED: ClassVar[tuple[str, ...]]  # the metrics on which groups are set against the rest

    @property
    def positive(self) -> Flags: ...

    def measures(self, rows: Flags, design: Design) -> Mapping[str, Measure | str]:
        """Each metric on these rows, or the reason why it cannot be had."""


@dataclass(frozen=True)
class Exams:
    """Whose the audited rows are, what they weigh, and their groups."""

    groups: pd.DataFrame
    patients: pd.Series | None = None
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.groups)

    def design(self, by_woman: bool = True) -> Design:
        women = np.arange(len(self))
        if by_woman and self.patients is not None:
            women = pd.factorize(self.patients, sort=True)[0]
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return Design(women, weights, int(women.max()) + 1)

    def each_group(self) -> Iterator[tuple[str, str, Flags]]:
        yield OVERALL, OVERALL, np.ones(len(self), bool)
        for factor, labels in self.groups.items():
            for group in in_order(labels):
                yield factor, group, (labels == group).to_numpy(bool)


@dataclass(frozen=True)
class Analysis:
    metrics: pd.DataFrame
    comparisons: pd.DataFrame


class _Key(NamedTuple):
    model: str
    factor: str
    group: str
    metric: str
    of_rest: bool = False


def analyse(
    exams: Exams,
    models: Mapping[str, Readings],
    uncertainty: Uncertainty,
    pairs: Sequence[tuple[str, str, str]] = (),
) -> Analysis:
    """`pairs` are the (model, model, metric) to compare on the whole table."""
    design = exams.design(by_woman=uncertainty.resample_by == "woman")
    planned: dict[_Key, Measure | str] = {}
    counts: dict[_Key, dict[str, int]] = {}
    for model, readings in models.items():
        for factor, group, rows in exams.each_group():
            sizes = {"n": int(rows.sum()), "n_positive": int(readings.positive[rows].sum())}
            for metric, measure in readings.measures(rows, design[rows]).items():
                key = _Key(model, factor, group, metric)
                planned[key], counts[key] = measure, sizes
            if not rows.all():
                rest = readings.measures(~rows, design[~rows])
                planned |= {_Key(model, factor, group, m, True): rest[m] for m in readings.COMPARED}

    measures = {key: each for key, each in planned.items() if isinstance(each, Measure)}
    resampled = bootstrap.estimate(
        list(measures.values()), design.population, uncertainty.resamples, uncertainty.seed
    )
    estimates = dict(zip(measures, resampled, strict=True))
    metrics = [
        key._asdict()
        | counts[key]
        | (
            _figure(estimates[key], uncertainty.interval)
            if key in estimates
            else {"note": planned[key]}
        )
        for key in counts
    ]
    comparisons = [
        row
        for model in models
        for row in _compare_groups(
            [k for k in planned if k.of_rest and k.model == model], estimates
        )
    ]
    comparisons += _compare_models(pairs, estimates)
    return Analysis(
        pd.DataFrame(metrics, columns=METRICS_COLUMNS),
        pd.DataFrame(comparisons, columns=COMPARISONS_COLUMNS),
    )


def _figure(estimate: Estimate, method: str) -> dict[str, Any]:
    # A score interval stays honest for fewer women, since it does not trust the resamples alone.
    if estimate.measure.support < (2 if method == "score" else 5):
        note = "no interval: it rests on too few women"
    elif limits := interval(estimate, method):
        return {"estimate": estimate.value, "lower": limits[0], "upper": limits[1]}
    else:
        note = "no interval: the resamples do not vary"
    return {"estimate": estimate.value, "note": note}


def _compare_groups(rests: list[_Key], estimates: Mapping[_Key, Estimate]) -> list[dict[str, Any]]:
    rows = []
    for rest in rests:
        sides = [estimates.get(rest._replace(of_rest=False)), estimates.get(rest)]
        row: dict[str, Any] = {"kind": "groups", "a": rest.group, "b": REST} | rest._asdict()
        if not (sides[0] and sides[1]):
            row["note"] = "the figure cannot be had on both sides"
        elif min(sides[0].measure.support, sides[1].measure.support) < FEWEST_FOR_COMPARISON:
            row["difference"] = sides[0].value - sides[1].value
            row["note"] = f"not tested: it rests on fewer than {FEWEST_FOR_COMPARISON} women"
        else:
            row["test"] = differences.between_groups(sides[0], sides[1])
        rows.append(row)
    return _as_one_family(rows)


def _compare_models(
    pairs: Sequence[tuple[str, str, str]], estimates: Mapping[_Key, Estimate]
) -> list[dict[str, Any]]:
    rows = []
    for a, b, metric in pairs:
        sides = [estimates.get(_Key(model, OVERALL, OVERALL, metric)) for model in (a, b)]
        row: dict[str, Any] = {
            "kind": "models",
            "factor": OVERALL,
            "metric": metric,
            "a": a,
            "b": b,
        }
        if sides[0] and sides[1]:
            row["test"] = differences.paired(sides[0], sides[1])
        else:
            row["note"] = "the figure cannot be had for both models"
        rows.append(row)
    return _as_one_family(rows)


def _as_one_family(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    tested = [row for row in rows if "test" in row]
    for row, adjusted in zip(tested, differences.adjust([r["test"] for r in tested]), strict=True):
        test = row["test"]
        row |= {"difference": test.value, "p": test.p, "p_adjusted": adjusted}
        if test.interval:
            row["lower"], row["upper"] = test.interval
        else:
            row["note"] = "no interval: the two never differ"
    return rows

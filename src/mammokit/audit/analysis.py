"""Every metric of every model in every group, with intervals and comparisons."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import pandas as pd

from mammokit.audit import comparisons
from mammokit.audit.exams import Exams
from mammokit.audit.formats import metric_and_horizon
from mammokit.audit.settings import Uncertainty
from mammokit.audit.subgroups import OVERALL
from mammokit.core.runner import count_workers
from mammokit.stats import bootstrap
from mammokit.stats.arrays import Flags
from mammokit.stats.bootstrap import Design, Estimate, Measure
from mammokit.stats.intervals import Figure, interval

METRICS_COLUMNS = [
    *("model", "factor", "group", "metric", "horizon"),
    *("estimate", "lower", "upper", "n", "n_positive", "note"),
]
# Each metric, as `auc` or with its horizon as `auc@5`, or the reason why it cannot be had.
Measures = Mapping[str, Measure | Figure | str]


class Readings(Protocol):
    """One model's answers beside the truth, row by row."""

    @property
    def compared(self) -> tuple[str, ...]:
        """The metrics on which groups are set against the rest, as one family of tests."""

    @property
    def explored(self) -> tuple[str, ...]:
        """Those on which they are too, without correction."""

    def positive_at(self, horizon: int | None) -> Flags: ...

    def measures(self, rows: Flags, design: Design, only: Collection[str] = ()) -> Measures:
        """On these rows. It may leave out what is not in `only`, if that is given."""


@dataclass(frozen=True)
class Analysis:
    metrics: pd.DataFrame
    comparisons: pd.DataFrame

    def overall(self, model: str) -> dict[str, dict[str, Any]]:
        return self.figures(model, OVERALL, OVERALL)

    def figures(self, model: str, factor: str, group: str) -> dict[str, dict[str, Any]]:
        """Rows of `metrics`, by `auc` or `auc@5`."""
        return self._by_group[model, factor, group]

    @cached_property
    def _by_group(self) -> dict[tuple[str, str, str], dict[str, dict[str, Any]]]:
        found: dict[tuple[str, str, str], dict[str, dict[str, Any]]] = {}
        for row in self.metrics.to_dict("records"):
            found.setdefault((row["model"], row["factor"], row["group"]), {})[name_of(row)] = row
        return found


def name_of(row: Mapping[str, Any]) -> str:
    return row["metric"] + ("" if pd.isna(row["horizon"]) else f"@{int(row['horizon'])}")


class Key(NamedTuple):
    model: str
    factor: str
    group: str
    metric: str
    of_rest: bool = False


def resample(
    planned: Mapping[Key, Measure | Figure | str], design: Design, uncertainty: Uncertainty
) -> dict[Key, Estimate]:
    measures = {key: each for key, each in planned.items() if isinstance(each, Measure)}
    threads = count_workers(uncertainty.workers)
    found = bootstrap.estimate(
        list(measures.values()), design.population, uncertainty.resamples, uncertainty.seed, threads
    )
    return {key: each for key, each in zip(measures, found, strict=True) if pd.notna(each.value)}


def analyse(
    exams: Exams,
    models: Mapping[str, Readings],
    uncertainty: Uncertainty,
    pairs: Sequence[tuple[str, str, str]] = (),
    *,
    against_rest: bool = True,
) -> Analysis:
    """`pairs` are the (model, model, metric) to compare on the whole table."""
    design = exams.design(by_woman=uncertainty.resample_by == "woman")
    planned: dict[Key, Measure | Figure | str] = {}
    rows: dict[Key, dict[str, Any]] = {}
    is_primary: dict[Key, bool] = {}
    for model, readings in models.items():
        for group in exams.subgroups:
            place = model, group.factor, group.name
            for name, measure in readings.measures(group.rows, design[group.rows]).items():
                key, (metric, horizon) = Key(*place, name), metric_and_horizon(name)
                positives = int((readings.positive_at(horizon) & group.rows).sum())
                sizes = {"n": group.size, "n_positive": positives}
                planned[key], rows[key] = (
                    measure,
                    key._asdict() | sizes | {"metric": metric, "horizon": horizon},
                )
            if against_rest and group.rest.any():
                names = [n for n in (*readings.compared, *readings.explored) if n not in group.same]
                rest = readings.measures(group.rest, design[group.rest], names)
                for name in names:
                    planned[key := Key(*place, name, of_rest=True)] = rest[name]
                    is_primary[key] = group.is_requested and name in readings.compared

    estimates = resample(planned, design, uncertainty)
    metrics = [
        row | _figure(planned[key], estimates.get(key), uncertainty) for key, row in rows.items()
    ]
    tests = [
        comparisons.of_group(
            key, estimates.get(key._replace(of_rest=False)), estimates.get(key), primary
        )
        for key, primary in is_primary.items()
    ]
    for a, b, metric in pairs:
        sides = (estimates.get(Key(model, OVERALL, OVERALL, metric)) for model in (a, b))
        tests.append(comparisons.of_models(a, b, metric, *sides))
    table = pd.DataFrame(metrics, columns=METRICS_COLUMNS)
    types = {"horizon": "Int64", "estimate": float, "lower": float, "upper": float}
    return Analysis(table.astype(types), comparisons.table(tests))


def _figure(
    planned: Measure | Figure | str, estimate: Estimate | None, uncertainty: Uncertainty
) -> dict[str, Any]:
    if isinstance(planned, str):
        return {"note": planned}
    if isinstance(planned, Figure):
        value, limits = planned
    elif estimate is None:
        return {"note": "it is not defined for these exams"}
    else:
        value = estimate.value
        # A score interval holds for fewer women, since it does not trust the resamples alone.
        is_score = uncertainty.interval == "score" and (planned.variance or planned.is_ratio)
        if planned.support < (2 if is_score else 5):
            return {"estimate": value, "note": "no interval: it rests on too few women"}
        limits = interval(estimate, uncertainty.interval)
    if limits is None or limits[0] == limits[1]:
        return {"estimate": value, "note": "no interval: the resamples do not vary"}
    return {"estimate": value, "lower": limits[0], "upper": limits[1]}

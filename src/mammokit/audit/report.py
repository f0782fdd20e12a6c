"""The files of an audit. Studies write the same ones, with a page of their own."""

from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from mammokit import __version__
from mammokit.audit import formats
from mammokit.audit.analysis import Analysis, Exams
from mammokit.audit.density import METRIC_NAMES, DensityReadings
from mammokit.audit.findings import SIGNIFICANCE
from mammokit.core.output import write_json
from mammokit.core.table_output import write_table
from mammokit.core.vocabulary import DENSITIES
from mammokit.core.wording import count
from mammokit.stats.arrays import Integers

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Audit:
    findings: list[str]
    page: str = field(repr=False)
    tables: dict[str, pd.DataFrame] = field(repr=False)  # each is written as <name>.csv
    record: dict[str, Any] = field(repr=False)

    @property
    def metrics(self) -> pd.DataFrame:
        return self.tables["metrics"]

    @property
    def comparisons(self) -> pd.DataFrame:
        return self.tables["comparisons"]

    def save(self, folder: Path) -> None:
        (folder / "report.html").write_text(self.page, encoding="utf-8")
        for name, table in self.tables.items():
            write_table(table, folder / f"{name}.csv")
        versions = {"mammokit": __version__} | {n: version(n) for n in ("numpy", "pandas", "scipy")}
        header = {"format_version": FORMAT_VERSION, "versions": versions}
        write_json(folder / "audit.json", header | self.record)


@dataclass(frozen=True)
class Group:
    """What a page shows of one model in one group."""

    model: str
    factor: str
    name: str
    exams: int
    women: int
    figures: dict[str, dict[str, Any]]
    confusion: Integers | None
    dense_confusion: Integers | None
    gaps: list[str]


def describe_groups(
    analysis: Analysis, exams: Exams, model: str, readings: DensityReadings
) -> list[Group]:
    """The whole table, then each subgroup."""
    metrics = analysis.metrics[analysis.metrics["model"] == model].groupby(["factor", "group"])
    tests = analysis.comparisons[analysis.comparisons["model"] == model]
    gaps, design = tests[tests["p_adjusted"] < SIGNIFICANCE], exams.design()
    return [
        Group(
            model,
            factor,
            name,
            int(rows.sum()),
            design[rows].count_women(),
            {row["metric"]: row for row in metrics.get_group((factor, name)).to_dict("records")},
            readings.confusion(rows),
            readings.dense_confusion(rows),
            list(gaps.loc[(gaps["factor"] == factor) & (gaps["a"] == name), "metric"]),
        )
        for factor, name, rows in exams.each_group()
    ]


def confusion_table(groups: list[Group]) -> pd.DataFrame:
    rows = [
        (group.model, group.factor, group.name, truth, predicted, group.confusion[i, j])
        for group in groups
        if group.confusion is not None
        for i, truth in enumerate(DENSITIES)
        for j, predicted in enumerate(DENSITIES)
    ]
    return pd.DataFrame(rows, columns=["model", "factor", "group", "truth", "predicted", "n"])


def render(package: str, template: str, **content: Any) -> str:
    """A page from `package`'s templates, which may use the audit's. All text is escaped."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("mammokit.audit")])
    pages = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.globals.update(
        formats=formats,
        count=count,
        COMPARED=DensityReadings.COMPARED,
        known=pd.notna,
        METRICS=METRIC_NAMES,
        DENSITIES=DENSITIES,
        version=__version__,
    )
    return pages.get_template(template).render(content)

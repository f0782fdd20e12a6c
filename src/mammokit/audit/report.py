"""The files of an audit. Studies write the same ones, with a page of their own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from mammokit import __version__
from mammokit.audit import formats
from mammokit.audit.analysis import Analysis, name_of
from mammokit.audit.charts import Axis
from mammokit.audit.comparisons import SIGNIFICANCE
from mammokit.audit.exams import Exams
from mammokit.core.output import write_json
from mammokit.core.table_output import write_table
from mammokit.core.wording import count

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Audit:
    findings: list[str]
    page: str = field(repr=False)
    tables: dict[str, pd.DataFrame] = field(repr=False)  # each is written as <name>.csv
    record: dict[str, Any] = field(repr=False)
    review: str | None = field(default=None, repr=False)  # a page that names exams

    @property
    def metrics(self) -> pd.DataFrame:
        return self.tables["metrics"]

    @property
    def comparisons(self) -> pd.DataFrame:
        return self.tables["comparisons"]

    def save(self, folder: Path) -> None:
        (folder / "report.html").write_text(self.page, encoding="utf-8")
        if self.review:
            (folder / "review.html").write_text(self.review, encoding="utf-8")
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
    gaps: list[str]
    is_requested: bool

    @property
    def positives(self) -> int:
        return max(row["n_positive"] for row in self.figures.values())


def describe_groups(analysis: Analysis, exams: Exams, model: str) -> list[Group]:
    """The whole table, then each subgroup."""
    tests, design = analysis.comparisons, exams.design()
    gaps = tests[(tests["model"] == model) & (tests["p_adjusted"] < SIGNIFICANCE)].to_dict(
        "records"
    )
    return [
        Group(
            model,
            each.factor,
            each.name,
            each.size,
            design[each.rows].count_women(),
            analysis.figures(model, each.factor, each.name),
            [name_of(row) for row in gaps if (row["factor"], row["a"]) == (each.factor, each.name)],
            each.is_requested,
        )
        for each in exams.subgroups
    ]


def forest_axis(groups: Iterable[Group], name: str) -> Axis:
    """Wide enough for every interval, but for those so wide that they would flatten the rest."""
    figures = pd.DataFrame([group.figures[name] for group in groups])
    widths = figures["upper"] - figures["lower"]
    usual = figures[widths <= 6 * widths.dropna().median()]
    values = [*figures["estimate"], *usual["lower"], *usual["upper"]]
    return Axis.around(values, is_share=formats.is_share(name))


def known_metrics(group: Group, names: Sequence[str]) -> list[str]:
    return [name for name in names if pd.notna(group.figures[name]["estimate"])]


def render(package: str, template: str, **content: Any) -> str:
    """A page from `package`'s templates, which may use the audit's. All text is escaped."""
    return _pages(package).get_template(template).render(content)


@cache
def _pages(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("mammokit.audit")])
    pages = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["thousands"] = "{:,}".format
    pages.globals.update(
        formats=formats,
        count=count,
        known=pd.notna,
        known_metrics=known_metrics,
        forest_axis=forest_axis,
        name_of=name_of,
        SIGNIFICANCE=SIGNIFICANCE,
        version=__version__,
    )
    return pages

"""The rows that an audit rests on, and what every task makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from mammokit.audit import case_mix, findings, report
from mammokit.audit.analysis import Analysis, Readings, analyse
from mammokit.audit.attrition import attrition
from mammokit.audit.exams import Exams
from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import REPEATED, Sources
from mammokit.audit.subgroups import MOST_GROUPS, quarters, read_groups
from mammokit.cohort.cohort import Cohort
from mammokit.core.columns import plain
from mammokit.core.errors import MammokitError
from mammokit.core.wording import tally
from mammokit.stats.arrays import Integers


@dataclass
class Results:
    """What a task hands back, for its page and its files."""

    exams: Exams
    findings: list[str]
    tables: dict[str, pd.DataFrame]
    content: dict[str, Any] = field(default_factory=dict)
    review: str | None = None


@dataclass
class Sample:
    sources: Sources
    settings: AuditSettings
    cohort: Cohort | None

    def __post_init__(self) -> None:
        self._weights = None
        if column := self.settings.weight:
            holder = self.sources.holder(column)
            self._weights = holder.number(column)
            holder.refuse(self._weights < 0, column, "A weight cannot be negative.")
            self.sources.leave_out(~(self._weights > 0), "weight blank or zero")

    def close(
        self, needs: str, factors: Sequence[str] | None = None, answers: pd.DataFrame | None = None
    ) -> Exams:
        """The rows that still count, in their groups. `answers` tell apart rows that lack ids."""
        sources, settings = self.sources, self.settings
        if not sources.kept.any():
            is_repeated = sources.left_out.isin([REPEATED]).any()
            merged = " To merge an exam's rows, add --unit." if is_repeated else ""
            raise MammokitError(
                f"No row of {sources.table.name} can be audited: {tally(sources.left_out)}. "
                f"It needs scored exams, with {needs}, of women new to the model.{merged}"
            )
        self.groups = self.read_groups(settings.by if factors is None else factors)
        if settings.date:
            if "quarter" in self.groups:
                raise MammokitError("--date makes groups named quarter. Drop it or --by quarter.")
            self.groups["quarter"] = quarters(sources.holder(settings.date), settings.date)
        drift = self._drift()
        drift = drift[[name for name in drift if name not in map(plain, self.groups)]]
        groups = self.groups.join(drift)[sources.kept]
        return Exams(
            groups,
            None if sources.patients is None else sources.patients[sources.kept],
            None if self._weights is None else self._weights[sources.kept].to_numpy(),
            tuple(drift),
            order=self._order(groups, answers),
        )

    def _order(self, groups: pd.DataFrame, answers: pd.DataFrame | None) -> Integers | None:
        """Where rows are resampled and not women, the table's order still must not matter."""
        sources = self.sources
        if sources.patients is not None and self.settings.resample_by == "woman":
            return None
        known = [sources.exams, sources.patients, answers, self._weights, groups]
        keys = [each.loc[groups.index] for each in known if each is not None]
        table = pd.concat(keys, axis=1, ignore_index=True).reset_index(drop=True)
        return table.sort_values(list(table), kind="stable").index.to_numpy().argsort()

    def read_groups(self, factors: Sequence[str], option: str = "--by") -> pd.DataFrame:
        """Of every row, left out or not."""
        settings, rows = self.settings, self.sources.left_out.index
        ids = [name for name in (settings.exam, settings.patient, settings.unit) if name]
        return read_groups(self.sources.holder, factors, rows, ids, option=option)

    def _drift(self) -> pd.DataFrame:
        """A cohort's quarters and devices, unasked. Shifted dates have no calendar."""
        known, drift = self.sources.cohort, pd.DataFrame(index=self.sources.left_out.index)
        if self.cohort is None or known is None:
            return drift
        if self.cohort.coverage.data_end:
            drift["quarter"] = quarters(known, "date", most=None)
        if "device" in self.sources:
            drift = drift.join(read_groups(self.sources.holder, ["device"], drift.index, most=None))
        sizes = drift[self.sources.kept].nunique()
        return drift.loc[:, (sizes > 1) & (sizes <= MOST_GROUPS)]

    def judge(
        self,
        exams: Exams,
        models: Mapping[str, Readings],
        classes: Integers,
        between: Sequence[str] = (),
    ) -> tuple[Analysis, Results]:
        """Metrics, gaps and case mix. Models are set against each other on the metrics `between`.

        The mix is made equal within each of the `classes`, such as among the cancers.
        """
        settings = self.settings
        pairs = [(a, b, metric) for a, b in combinations(models, 2) for metric in between]
        analysis = analyse(exams, models, settings, pairs)
        tables = {"metrics": analysis.metrics, "comparisons": analysis.comparisons}
        tables["attrition"] = attrition(self.sources, self.groups, settings)
        if settings.adjust_for:
            if not any(each.is_requested for each in exams.subgroups[1:]):
                raise MammokitError("--adjust-for needs groups to compare. Name them with --by.")
            mix = self.read_groups(settings.adjust_for, "--adjust-for").loc[exams.groups.index]
            strata = mix.groupby([*(mix[name] for name in mix), classes]).ngroup().to_numpy(np.intp)
            tables["adjusted"] = case_mix.adjust(exams, models, strata, settings)

        said = []
        for model in models:
            own = findings.about_groups(analysis.comparisons, model)
            if settings.adjust_for:
                own += findings.about_case_mix(
                    analysis.comparisons, tables["adjusted"], model, settings.adjust_for
                )
            said += [
                f"{model}, {each[0].lower()}{each[1:]}" if len(models) > 1 else each for each in own
            ]
        if pairs:
            values = {model: analysis.overall(model)[between[0]]["estimate"] for model in models}
            said = findings.about_models(analysis.comparisons, values, between[0]) + said
        groups = {model: report.describe_groups(analysis, exams, model) for model in models}
        return analysis, Results(exams, said, tables, {"groups": groups})

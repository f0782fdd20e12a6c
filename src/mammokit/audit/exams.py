"""Whose the audited rows are, what they weigh, and their groups."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from mammokit.audit.subgroups import OVERALL, in_order
from mammokit.stats.arrays import Flags, Floats, Integers
from mammokit.stats.bootstrap import Design


@dataclass(frozen=True)
class Subgroup:
    factor: str
    name: str
    rows: Flags
    rest: Flags  # what it is set against
    is_requested: bool = True  # else its comparisons are exploratory
    same: tuple[str, ...] = ()  # metrics that it shares with its rest

    @cached_property
    def size(self) -> int:
        return int(self.rows.sum())


@dataclass(frozen=True)
class Exams:
    groups: pd.DataFrame  # each row's group in each factor that parts the rows
    patients: pd.Series | None = None
    weights: Floats | None = None
    drift: tuple[str, ...] = ()  # the factors that nobody asked for, which are shown and not tested
    overlapping: tuple[Subgroup, ...] = ()
    order: Integers | None = None  # each row's rank by its contents, for resampling rows

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, rows: Flags) -> "Exams":
        parts = [
            replace(each, rows=each.rows[rows], rest=each.rest[rows]) for each in self.overlapping
        ]
        return Exams(
            self.groups[rows],
            None if self.patients is None else self.patients[rows],
            None if self.weights is None else self.weights[rows],
            self.drift,
            tuple(each for each in parts if each.size),
            None if self.order is None else self.order[rows],
        )

    @cached_property
    def ungrouped(self) -> "Exams":
        return Exams(self.groups[[]], self.patients, self.weights, order=self.order)

    @cached_property
    def without_drift(self) -> "Exams":
        return replace(self, groups=self.groups.drop(columns=list(self.drift)), drift=())

    def design(self, by_woman: bool = True) -> Design:
        women = self._women if by_woman else self._rows
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return Design(women, weights, int(women.max()) + 1)

    @cached_property
    def _rows(self) -> Integers:
        return np.arange(len(self)) if self.order is None else self.order.argsort().argsort()

    @cached_property
    def _women(self) -> Integers:
        return self._rows if self.patients is None else pd.factorize(self.patients, sort=True)[0]

    @cached_property
    def subgroups(self) -> list[Subgroup]:
        """The whole table first."""
        everyone = np.ones(len(self), bool)
        found = [Subgroup(OVERALL, OVERALL, everyone, ~everyone)]
        for factor, labels in self.groups.items():
            codes, names = pd.factorize(labels)
            for name in in_order(names):
                rows = codes == names.get_loc(name)
                is_requested = factor not in self.drift
                found.append(Subgroup(factor, name, rows, ~rows & is_requested, is_requested))
        return sorted([*found, *self.overlapping], key=lambda each: not each.is_requested)

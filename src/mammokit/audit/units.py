"""Rows merged into exams, or exams parted into breasts."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import Sources, side_column
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import SIDE_SPELLINGS

MIXED = "(mixed)"
# How to read each column whose highest value stands for a unit's rows.
Highest = Mapping[str, Callable[[Table, str], pd.Series]]
_SIDED = re.compile(r"(?i)(?:^|[ _])left(?=[ _]|$)")


def merge(table: Table, settings: AuditSettings, highest: Highest) -> Table:
    """One row for each woman's unit, numbered as its first. Other values that differ are mixed."""
    unit = str(settings.unit)
    names = [unit] if unit in table else unit.split(":")
    keys = [table.identifier(name) for name in names]
    for name, key in zip(names, keys, strict=True):
        table.refuse(key.isna(), name, "With --unit, every row needs it.")
    if (patient := settings.patient or "patient_id") in table:
        keys.append(table.identifier(patient))
    if settings.per == "breast" and (side := side_column(table)):
        keys.append(table.code(side, SIDE_SPELLINGS))
    units = pd.concat(keys, axis=1, ignore_index=True).groupby(
        list(range(len(keys))), dropna=False, sort=False
    )
    codes = units.ngroup().to_numpy()
    firsts = np.unique(codes, return_index=True)[1]

    parsed = {
        table.cells(name).name: parse(table, name)
        for name, parse in highest.items()
        if name in table
    }
    if "seen_in_training" in table:
        parsed[table.cells("seen_in_training").name] = table.flag("seen_in_training")
    columns = {}
    for name, cells in table.frame.items():
        if name in parsed:
            columns[name] = parsed[name].groupby(codes).max().array
        else:
            columns[name] = _common(cells, codes, len(firsts))
    return replace(table, frame=pd.DataFrame(columns, table.frame.index[firsts]))


def _common(cells: pd.Series, codes: np.ndarray, size: int) -> pd.api.extensions.ExtensionArray:
    at, values = pd.factorize(cells.mask(cells.isin([""])))
    greatest, least = np.full(size, -1), np.full(size, len(values))
    np.maximum.at(greatest, codes, at)
    np.minimum.at(least, codes[at >= 0], at[at >= 0])
    common = pd.Series(values.array.take(greatest, allow_fill=True))
    return (
        common.astype(object).mask(least < greatest, MIXED) if (least < greatest).any() else common
    ).array


def per_breast(sources: Sources, needed: list[str]) -> Sources:
    """A row for each breast, in which `score` is `score_left` or `score_right`, and so on.

    A table with a side column has such rows already. `needed` must then be known for each breast.
    """
    table, side = sources.table, side_column(sources.table)
    if side:
        sides = table.code(side, SIDE_SPELLINGS)
        sources.leave_out(sides.isna(), "side unknown")
        rows, index, is_left = np.arange(len(sides)), sides.index, sides.isin(["L"]).to_numpy()
    else:
        rows = np.arange(len(table.frame)).repeat(2)
        is_left = np.arange(len(rows)) % 2 == 0
        index = table.frame.index[rows] + np.where(is_left, 0, 0.5)  # Errors still name the row.

    def parted(whole: Table) -> Table:
        frame = whole.frame.iloc[rows].set_axis(index)
        pairs = {
            name: frame[left].astype(object).where(is_left, frame[right].astype(object))
            for name, (left, right) in twins(whole).items()
        }
        kept = frame.drop(columns=[whole.cells(name).name for name in pairs if name in whole])
        return replace(
            whole, frame=kept.assign(**{name: each.infer_objects() for name, each in pairs.items()})
        )

    def repeated(values: pd.Series | None) -> pd.Series | None:
        return None if values is None else values.iloc[rows].set_axis(index)

    for column in needed:
        holder = sources.holder(column)
        if column in holder and column not in twins(holder) and not (side and holder is table):
            raise MammokitError(
                f"--per breast needs {column} for each breast. Give {holder.name} a side column, "
                "or columns for the left and the right, as in score_left and score_right."
            )
    # With no women to go by, at least an exam's two breasts are resampled together.
    women = sources.patients if sources.patients is not None else sources.exams
    if women is None and not side:
        women = table.frame.index.to_series()
    result = Sources(
        parted(table),
        sources.cohort and parted(sources.cohort),
        repeated(women),
        repeated(sources.exams),
        sources.unlisted,
        sources.has_patients,
    )
    result.table.frame["side"] = np.where(is_left, "L", "R")
    if result.cohort:
        result.cohort.frame["side"] = np.where(is_left, "L", "R")
    result.left_out = sources.left_out.iloc[rows].set_axis(index)
    return result


def twins(table: Table) -> dict[str, tuple[str, str]]:
    """Each name that has a column for the left breast and one for the right."""
    found = {}
    for left in map(str, table.frame.columns):
        right = _SIDED.sub(lambda word: re.sub("(?i)left", "right", word[0]), left)
        if right != left and right in table:
            found[_SIDED.sub("", left).strip(" _")] = left, str(table.cells(right).name)
    return found

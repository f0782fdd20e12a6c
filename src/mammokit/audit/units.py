"""Rows merged into exams, or exams parted into breasts."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mammokit.audit.settings import AuditSettings
from mammokit.audit.sources import Sources, side_column, unit_columns
from mammokit.audit.subgroups import MIXED
from mammokit.core.columns import Table, plain
from mammokit.core.errors import MammokitError
from mammokit.core.grouping import code_range
from mammokit.core.vocabulary import SIDE_SPELLINGS
from mammokit.stats.arrays import Integers

# How to read each column whose highest value stands for a unit's rows. None if it has no order.
Highest = Mapping[str, Callable[[Table, str], pd.Series | None]]
_SIDED = re.compile(r"(?i)(?:^|[ _])left(?=[ _]|$)")


def merge(table: Table, settings: AuditSettings, highest: Highest) -> tuple[Table, pd.Series]:
    """One row for each woman's unit, numbered as its first, and whether it lacks some scores."""
    codes = _units(table, settings)
    firsts = np.unique(codes, return_index=True)[1]
    readers = {plain(name): read for name, read in highest.items()}
    for name, pair in twins(table).items():
        if read := readers.get(plain(name)):
            readers |= dict.fromkeys(map(plain, pair), read)
    readers[plain("seen_in_training")] = Table.flag

    columns, partly_scored = {}, np.zeros(len(firsts), bool)
    for name, cells in table.frame.items():
        read = readers.get(plain(str(name)))
        values = read(table, name) if read else None
        if values is None:
            columns[name] = _common(cells, codes)
            continue
        columns[name] = values.groupby(codes).max().array
        if pd.api.types.is_float_dtype(values):
            scored = np.bincount(codes, values.notna())
            partly_scored |= (scored > 0) & (scored < np.bincount(codes))
    rows = table.frame.index[firsts]
    return replace(table, frame=pd.DataFrame(columns, rows)), pd.Series(partly_scored, rows)


def _units(table: Table, settings: AuditSettings) -> Integers:
    """Numbered in order of appearance. A row that names no unit stays alone, to be left out."""
    keys = [table.identifier(name) for name in unit_columns(table, settings)]
    is_named = pd.concat(keys, axis=1).notna().all(axis=1)
    keys.append(table.frame.index.to_series().mask(is_named))
    if (patient := settings.patient or "patient_id") in table:
        keys.append(table.identifier(patient))
    if settings.per == "breast" and (side := side_column(table)):
        keys.append(table.code(side, SIDE_SPELLINGS))
    frame = pd.concat(keys, axis=1, ignore_index=True)
    return frame.groupby(list(frame), dropna=False, sort=False).ngroup().to_numpy()


def _common(cells: pd.Series, codes: Integers) -> pd.api.extensions.ExtensionArray:
    """The value on which each unit's rows agree, blanks aside."""
    at, values = pd.factorize(cells.mask(cells.isin([""])))
    least, greatest = code_range(at, codes)
    common, is_mixed = pd.Series(values.array.take(greatest, allow_fill=True)), least < greatest
    return (common.astype(object).mask(is_mixed, MIXED) if is_mixed.any() else common).array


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

    def either(left: pd.Series, right: pd.Series) -> pd.Series:
        is_alike = left.dtype == right.dtype and left.dtype.kind != "O"
        common = left.dtype if is_alike else object
        return left.astype(common).where(is_left, right.astype(common))

    def parted(whole: Table) -> Table:
        frame = whole.frame.iloc[rows].set_axis(index)
        pairs = {name: either(frame[a], frame[b]) for name, (a, b) in twins(whole).items()}
        pairs["side"] = pd.Series(np.where(is_left, "L", "R"), index)
        kept = frame.drop(columns=[whole.cells(name).name for name in pairs if name in whole])
        return replace(whole, frame=kept.join(pd.DataFrame(pairs).infer_objects()))

    def repeated(values: pd.Series | None) -> pd.Series | None:
        return None if values is None else values.iloc[rows].set_axis(index)

    def is_of_exam(column: str) -> bool:
        holder = sources.holder(column)
        return column in holder and not (has_twins(holder, column) or (side and holder is table))

    if column := next(filter(is_of_exam, needed), None):
        raise MammokitError(
            f"--per breast needs {column} for each breast. Give {sources.holder(column).name} a "
            "side column, or columns for the left and the right, as in score_left and score_right."
        )
    result = Sources(
        parted(table),
        sources.cohort and parted(sources.cohort),
        repeated(sources.patients if sources.has_patients else _exams_as_women(sources)),
        repeated(sources.exams),
        sources.unlisted,
        sources.has_patients,
        repeated(sources.partly_scored),
        is_of_exam,
    )
    result.left_out = sources.left_out.iloc[rows].set_axis(index)
    return result


def _exams_as_women(sources: Sources) -> pd.Series:
    """With no women to go by, at least an exam's two breasts are resampled together."""
    # By their contents, so that the order of the rows does not matter.
    rows = pd.util.hash_pandas_object(sources.table.frame, index=False).rank(method="first")
    numbers = "row " + rows.astype("string")
    return numbers if sources.exams is None else sources.exams.fillna(numbers)


def has_twins(table: Table, column: str) -> bool:
    return plain(column) in map(plain, twins(table))


def twins(table: Table) -> dict[str, tuple[str, str]]:
    """Each name that has a column for the left breast and one for the right."""
    found = {}
    for left in map(str, table.frame.columns):
        right = _SIDED.sub(lambda word: re.sub("(?i)left", "right", word[0]), left)
        if right != left and right in table:
            found[_SIDED.sub("", left).strip(" _")] = left, str(table.cells(right).name)
    return found

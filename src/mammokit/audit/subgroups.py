"""The groups that an audit reports on."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from mammokit.core.columns import Table, is_private, plain
from mammokit.core.errors import MammokitError

OVERALL = "overall"
BLANK = "(blank)"
MIXED = "(mixed)"  # where merged rows differ
MOST_GROUPS = 100
_AGE_BANDS = {"<50": 0, "50-74": 50, "75+": 75}
_IDENTIFYING = ("patient_id", "exam_id", "patient_exam_id", "image_id", "accession", "path", "mrn")


def read_groups(
    holder: Callable[[str], Table],
    factors: Sequence[str],
    rows: pd.Index,
    ids: Sequence[str] = (),
    most: int | None = MOST_GROUPS,
    option: str = "--by",
) -> pd.DataFrame:
    """Each row's group in each factor. A factor `a:b` is the intersection of two columns."""
    identifying = set(map(plain, (*_IDENTIFYING, *ids)))
    groups = {}
    for factor in factors:
        columns = [factor] if factor in holder(factor) else factor.split(":")
        if factor == OVERALL:
            raise MammokitError(
                f"{option} {factor}: that is the whole table's name. Rename the column."
            )
        if identifying.intersection(map(plain, columns)) or any(map(is_private, columns)):
            raise MammokitError(f"{option} {factor} would put identifiers in the report.")
        first, *others = (_labels(holder(column), column)[rows] for column in columns)
        groups[factor] = first.str.cat(others, sep=":") if others else first
        _check_size(groups[factor], f"{option} {factor}", most)
    return pd.DataFrame(groups, rows)


def quarters(table: Table, column: str, most: int | None = MOST_GROUPS) -> pd.Series:
    if is_private(column):
        raise MammokitError(f"--date {column} would put identifiers in the report.")
    table, is_mixed = _unmixed(table, column)
    cells = table.cells(column)
    days = cells if pd.api.types.is_datetime64_dtype(cells) else table.date(column)
    codes, periods = pd.factorize(days.dt.to_period("Q"))
    labels = pd.Series(pd.array([*map(str, periods), BLANK], "string").take(codes), days.index)
    _check_size(labels, f"--date {column}", most)
    return labels.mask(is_mixed, MIXED)


def _unmixed(table: Table, column: str) -> tuple[Table, pd.Series]:
    """A column of dates or ages, without the cells that merging spoiled, and where they were."""
    cells = table.cells(column)
    is_mixed = cells.isin([MIXED] if cells.dtype.kind == "O" else [])
    return replace(table, frame=cells.mask(is_mixed).to_frame()), is_mixed


def _check_size(labels: pd.Series, option: str, most: int | None) -> None:
    if most and labels.nunique() > most:
        raise MammokitError(
            f"{option} has {labels.nunique():,} groups, and the limit is {most}. "
            "Put its values in bands first."
        )


def in_order(labels: Iterable[str]) -> list[str]:
    """Numbers by size, `<50` before `50-74`, and blanks last."""

    def key(label: str) -> tuple[bool, bool, list[str]]:
        parts = re.split(r"(\d+)", label.casefold())
        return (
            label == BLANK,
            not label.startswith("<"),
            [p.zfill(20) if p.isdigit() else p for p in parts],
        )

    return sorted(sorted(set(labels)), key=key)


def _labels(table: Table, column: str) -> pd.Series:
    if "age" in re.split(r"[\W_]+", column.casefold()) and _is_in_years(table, column):
        edges = [*_AGE_BANDS.values(), np.inf]
        table, is_mixed = _unmixed(table, column)
        bands = pd.cut(table.age(column), edges, right=False, labels=list(_AGE_BANDS))
        return bands.astype("string").fillna(BLANK).mask(is_mixed, MIXED)
    return table.category(column).fillna(BLANK)


def _is_in_years(table: Table, column: str) -> bool:
    """Rather than in bands already."""
    if pd.api.types.is_numeric_dtype(table.cells(column)):
        return True
    text = table.text(column).drop_duplicates()
    return bool(
        text.str.contains(r"\d").any() and not text.str.contains(r"\d\s*(?:[-–]|to)|[<>]").any()
    )

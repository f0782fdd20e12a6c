"""The groups that an audit reports on."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from mammokit.core.columns import Table, is_private, plain
from mammokit.core.errors import MammokitError

OVERALL = "overall"
BLANK = "(blank)"
MOST_GROUPS = 100
_AGE_BANDS = {"<50": 0, "50-74": 50, "75+": 75}
_IDENTIFYING = ("patient_id", "exam_id", "accession", "path", "mrn")


def read_groups(
    holder: Callable[[str], Table], factors: Sequence[str], rows: pd.Index, ids: Sequence[str] = ()
) -> pd.DataFrame:
    """Each row's group in each factor. A factor `a:b` is the intersection of two columns."""
    identifying = set(map(plain, (*_IDENTIFYING, *ids)))
    groups = {}
    for factor in factors:
        columns = [factor] if factor in holder(factor) else factor.split(":")
        if factor == OVERALL:
            raise MammokitError(
                f"--by {factor}: that is the whole table's name. Rename the column."
            )
        if identifying.intersection(map(plain, columns)) or any(map(is_private, columns)):
            raise MammokitError(f"--by {factor} would put identifiers in the report.")
        first, *others = (_labels(holder(column), column)[rows] for column in columns)
        groups[factor] = first.str.cat(others, sep=":") if others else first
        if groups[factor].nunique() > MOST_GROUPS:
            raise MammokitError(
                f"--by {factor} has {groups[factor].nunique():,} groups, and the limit is "
                f"{MOST_GROUPS}. Put its values in bands first."
            )
    return pd.DataFrame(groups, rows)


def quarters(table: Table, column: str) -> pd.Series:
    return table.date(column).dt.to_period("Q").astype("string").fillna(BLANK)


def in_order(labels: pd.Series) -> list[str]:
    """Numbers by size, `<50` before `50-74`, and blanks last."""

    def key(label: str) -> tuple[bool, bool, list[str]]:
        parts = re.split(r"(\d+)", label.casefold())
        return (
            label == BLANK,
            not label.startswith("<"),
            [p.zfill(20) if p.isdigit() else p for p in parts],
        )

    return sorted(sorted(labels.unique()), key=key)


def _labels(table: Table, column: str) -> pd.Series:
    text = table.category(column)
    is_age = "age" in re.split(r"[\W_]+", column.casefold())
    if (
        is_age
        and not text.str.contains(r"\d\s*(?:[-–]|to)|[<>]").any()
        and text.str.contains(r"\d").any()
    ):  # Unless in bands already.
        edges = [*_AGE_BANDS.values(), np.inf]
        text = pd.cut(table.age(column), edges, right=False, labels=list(_AGE_BANDS))
    return text.astype("string").fillna(BLANK)

"""Why some of a table's rows have no result."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_SHOWN = 5


def print_reasons(opening: str, reasons: "pd.Series") -> None:
    counts = reasons.value_counts()
    for reason, rows in counts.iloc[:_SHOWN].items():
        print(f"{opening} ({rows:,}): {reason}")
    if rest := counts.iloc[_SHOWN:].sum():
        print(f"{opening} ({rest:,}): other reasons, in the table's `reason` column")

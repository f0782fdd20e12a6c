"""Counts as they are said in summaries and reports."""

from collections import Counter
from collections.abc import Iterable


def count(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def tally(values: Iterable[object], *, brief: bool = False) -> str:
    """How often each text occurs; if `brief`, up to any colon in it. Blanks are left out."""
    import pandas as pd

    counts: Counter[str] = Counter()
    series = values if isinstance(values, pd.Series) else pd.Series(list(values), dtype=object)
    for value, times in series.value_counts().items():
        counts[value.partition(":")[0] if brief else value] += times
    return "; ".join(f"{value} ({counts[value]:,})" for value in sorted(counts))

"""Counts as they are said in summaries and reports."""

from collections import Counter
from collections.abc import Iterable


def count(number: int, singular: str, plural: str | None = None) -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def tally(values: Iterable[object]) -> str:
    """How often each text occurs. Blanks are left out."""
    counts = Counter(value for value in values if isinstance(value, str))
    return "; ".join(f"{value} ({counts[value]:,})" for value in sorted(counts))

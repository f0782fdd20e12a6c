"""Screening outcomes and time to cancer."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from mammokit.cohort.cohort import Cohort


def label(
    cohort: str | Path | Cohort,
    *,
    rules: str | None = None,
    round_months: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Label every exam from the cohort's clinical records, and store the labels in it."""
    from mammokit.cohort.cohort import store_table

    labelled = _labelled(_without_images(cohort), rules, round_months, settings)
    return store_table(labelled, "labels", cohort)


def explain_label(
    cohort: str | Path | Cohort,
    exam: str,
    *,
    rules: str | None = None,
    round_months: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> str:
    """The records and rule behind an exam's stored label, or behind the one these options give."""
    from mammokit.cohort.labels.explanation import explain

    opened = _without_images(cohort)
    if rules or round_months is not None or settings or not opened.is_current("labels"):
        opened = _labelled(opened, rules, round_months, settings)
    return explain(opened, str(exam))


def _without_images(cohort: str | Path | Cohort) -> Cohort:
    from mammokit.cohort.cohort import RECORDS, open_cohort

    return open_cohort(cohort, (*RECORDS, "labels"))


def _labelled(
    cohort: Cohort, rules: str | None, round_months: int | None, settings: Mapping[str, Any] | None
) -> Cohort:
    from mammokit.cohort.labels.labelling import label_cohort
    from mammokit.cohort.labels.settings import LabelSettings

    named = {"rules": rules or "default", "round_months": round_months}
    return label_cohort(cohort, LabelSettings.parse(named, "label").override(settings or {}))

"""How many exams got each label, and why the rest got none."""

import pandas as pd

from mammokit.cohort.labels.settings import LabelSettings
from mammokit.cohort.labels.verdict import EXCLUDED
from mammokit.core.vocabulary import OUTCOMES
from mammokit.core.wording import count


def describe_flow(labels: pd.DataFrame) -> str:
    women = count(labels["patient_id"].nunique(), "woman", "women")
    lines = [f"{count(len(labels), 'exam')} of {women}.", *describe_origin(labels)]
    outcomes = labels["outcome"].value_counts()
    sections = {
        "Excluded": _commonest_first(labels["reason"]),
        "Outcomes": outcomes.reindex([each for each in OUTCOMES if each != EXCLUDED], fill_value=0),
        "With a cancer flag only": _named(
            labels.loc[labels["outcome"].isna(), "cancer"], "no cancer", "cancer"
        ),
        "No time to cancer": _commonest_first(labels["time_reason"]),
        "Time to cancer": _named(labels["event"], "censored", "cancer"),
    }
    for title, counts in sections.items():
        if counts.sum():
            lines += ["", f"{title}: {counts.sum():,}"]
            lines += [f"{number:>11,}  {name}" for name, number in counts.items()]
    return "\n".join(lines)


def _commonest_first(reasons: pd.Series) -> pd.Series:
    return reasons.value_counts().sort_index().sort_values(ascending=False, kind="stable")


def _named(flags: pd.Series, no: str, yes: str) -> pd.Series:
    return pd.Series({no: (flags == 0).sum(), yes: (flags == 1).sum()})


def describe_origin(labels: pd.DataFrame) -> list[str]:
    if "settings" not in labels.attrs:
        return ["These labels came with the dataset.", *labels.attrs.get("notes", ())]
    settings = LabelSettings(**labels.attrs["settings"])
    if settings.follow_up == "last-exam":
        ends = "at her last exam unless she has cancer, which overstates risk"
    elif settings.registry_complete:
        ends = f"with the registry, on {settings.registry_complete}"
    else:
        limit = f", or on {settings.data_end}" if settings.data_end else ""
        ends = f"{settings.round_months or 12} months after her last screen{limit}"
    lines = [
        f"Rules: {settings.rules}, with a window of {settings.window} days. Follow-up ends {ends}."
    ]
    bias = "so the last screens keep their cancers and lose their negatives."
    if settings.rules == "brown-mulry":
        lines.append(f"These rules ignore the end of the data, {bias}")
        lines.append("They see only pathology that is recorded on an exam, and no registry.")
    elif not (settings.data_end or settings.registry_complete):
        lines.append(f"The end of the data is unknown, {bias}")
    return lines

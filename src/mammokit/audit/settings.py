"""An audit's options, from the command line or a `--config` file."""

import re
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.settings import OneOrMore, Settings

RADIOLOGISTS: Final = "radiologists"
# Each of these belongs to one task, and so says which is meant.
TASK_OPTIONS = {
    "density": ("truth", "probabilities", "predicted"),
    "detection": (
        *("score", "label", "outcome", "recalled", "interval_cancers"),
        *("claimed", "target", "prevalence", "review"),
    ),
    "risk": ("risk", "time", "event"),
}


class Uncertainty(Settings):
    """The density paper's way is 8,000 resamples of exams, with pivotal intervals."""

    interval: Literal["score", "percentile", "pivotal"] = "score"
    resample_by: Literal["woman", "exam"] = "woman"
    resamples: int = Field(2000, ge=20, le=100_000)
    seed: int = Field(0, ge=0)
    workers: int | None = Field(None, ge=1, exclude=True)


def _target(text: Any) -> Any:
    """As (metric, value). The value is a share, or the radiologists' own."""
    if not isinstance(text, str):
        return text
    text = f"recall-rate={RADIOLOGISTS}" if text == RADIOLOGISTS else text
    found = re.fullmatch(
        rf"(recall.rate|flag.rate|sensitivity|specificity) *= *(?:{RADIOLOGISTS}|(\d*\.?\d+)(%?))",
        text,
    )
    share = found and found[2] and float(found[2]) / (100 if found[3] else 1)
    if not found or (found[2] and not 0 < float(share or 0) < 1):
        raise ValueError(
            "write recall-rate, sensitivity or specificity with a share, as in sensitivity=0.9, "
            f"or with {RADIOLOGISTS}"
        )
    return "flag_rate" if found[1].endswith("rate") else found[1], share or RADIOLOGISTS


Target = Annotated[
    tuple[Literal["flag_rate", "sensitivity", "specificity"], float | Literal["radiologists"]],
    BeforeValidator(_target),
]


class AuditSettings(Uncertainty, Conventions):
    exam: str | None = None
    patient: str | None = None
    weight: str | None = None
    date: str | None = None
    by: OneOrMore[str] = ()
    adjust_for: OneOrMore[str] = ()
    per: Literal["exam", "breast"] = "exam"
    unit: str | None = None
    threshold: OneOrMore[float] = ()

    truth: str | None = None
    probabilities: tuple[str, str, str, str] | None = None
    predicted: str | None = None

    score: OneOrMore[str] = ()
    label: str | None = None
    outcome: str | None = None
    recalled: str | None = None
    interval_cancers: Literal["include", "exclude"] = "include"
    claimed: Path | None = Field(None, exclude=True)  # The record holds its hash, not its path.
    target: OneOrMore[Target] = ()
    prevalence: float | None = Field(None, gt=0, lt=1)
    review: int = Field(10, ge=0, le=200)

    risk: OneOrMore[str] = ()
    time: str | None = None
    event: str | None = None
    landmark_days: int = Field(180, ge=0, le=3650)

    @field_validator("probabilities", mode="before")
    @classmethod
    def _four_columns(cls, value: Any) -> Any:
        names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
        if isinstance(names, list | tuple) and len(names) != 4:
            raise ValueError("name four columns, for A to D, as in p_a,p_b,p_c,p_d")
        return names

    @field_validator("by", "adjust_for", "score", "risk")
    @classmethod
    def _once_each(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names))

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if len(given := self.options_by_task) > 1:
            first, second, *_ = (f"--{name.replace('_', '-')}" for name in given.values())
            raise ValueError(f"{first} and {second} belong to different audits. Run them apart")
        if self.prevalence and self.weight:
            raise ValueError("give --prevalence or --weight, not both")
        return self

    @property
    def options_by_task(self) -> dict[str, str]:
        """For each task that any option is set for, the first such option."""
        defaults = type(self).model_fields
        return {
            task: given[0]
            for task, names in TASK_OPTIONS.items()
            if (given := [name for name in names if getattr(self, name) != defaults[name].default])
        }

    def thresholds(self, models: tuple[str, ...]) -> dict[str, float | None]:
        """One threshold serves every model, or each has its own."""
        if len(self.threshold) not in (0, 1, len(models)):
            raise MammokitError(f"Give one --threshold, or one for each of {', '.join(models)}.")
        return dict(zip(models, (self.threshold or (None,)) * len(models), strict=False))

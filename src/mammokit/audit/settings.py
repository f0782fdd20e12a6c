"""An audit's options, from the command line or a `--config` file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from mammokit.core.conventions import Conventions
from mammokit.core.settings import Settings

# One column or several.
Grouping = Annotated[tuple[str, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Uncertainty(Settings):
    """The density paper's way is 8,000 resamples of exams, with pivotal intervals."""

    interval: Literal["score", "percentile", "pivotal"] = "score"
    resample_by: Literal["woman", "exam"] = "woman"
    resamples: int = Field(2000, ge=20, le=100_000)
    seed: int = Field(0, ge=0)


class AuditSettings(Uncertainty, Conventions):
    truth: str | None = None
    probabilities: tuple[str, str, str, str] | None = None
    predicted: str | None = None
    exam: str | None = None
    patient: str | None = None
    weight: str | None = None
    date: str | None = None
    by: Grouping = ()

    @field_validator("probabilities", mode="before")
    @classmethod
    def _four_columns(cls, value: Any) -> Any:
        names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
        if isinstance(names, list | tuple) and len(names) != 4:
            raise ValueError("name four columns, for A to D, as in p_a,p_b,p_c,p_d")
        return names

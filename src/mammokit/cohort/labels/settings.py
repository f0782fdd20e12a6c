"""The windows and choices behind the labels."""

from datetime import date
from typing import Annotated, Literal

from pydantic import Field

from mammokit.core.settings import Settings

DAYS_IN_YEAR = 365.25
Days = Annotated[int, Field(ge=0, le=36_500)]
# Placeholders such as 9999-12-31 would follow women for millennia.
End = Annotated[date, Field(ge=date(1900, 1, 1), le=date(2100, 1, 1))]


class LabelSettings(Settings):
    rules: Literal["default", "brown-mulry"] = "default"
    round_months: Annotated[int, Field(ge=1, le=120)] | None = None  # 12, if the data agree
    window_days: Days | None = None  # one round
    workup_days: Days | None = None  # the whole window
    confirm_days: Days | None = None  # three years past the window
    birads_3: Literal["negative", "recall", "exclude"] = "negative"
    same_cancer_days: Days = 365
    known_cancer_days: Days = 90
    follow_up: Literal["one-rule", "last-exam"] = "one-rule"
    data_end: End | None = None  # the cohort's
    registry_complete: End | None = None  # the cohort's

    @property
    def round_days(self) -> float:
        return (self.round_months or 12) / 12 * DAYS_IN_YEAR

    @property
    def window(self) -> int:
        usual = 365 if self.rules == "brown-mulry" else int(self.round_days)
        return usual if self.window_days is None else self.window_days

    @property
    def workup(self) -> int:
        usual = 180 if self.rules == "brown-mulry" else self.window
        return usual if self.workup_days is None else self.workup_days

    @property
    def confirm(self) -> int:
        return self.window + 1096 if self.confirm_days is None else self.confirm_days

    @property
    def recalls(self) -> str:
        """The BI-RADS categories that recall a woman from screening."""
        return "0345" if self.birads_3 == "recall" and self.rules == "default" else "045"

"""What a table's text cannot always tell about itself."""

from typing import Literal

from pydantic import field_validator

from mammokit.core.settings import Settings


class Conventions(Settings):
    """Each is worked out from the table, and is asked for only where the table is ambiguous."""

    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    encoding: str | None = None

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("give a name such as utf-8, cp1250 or shift_jis") from None
        return encoding

"""A user's table, read column by column. Every complaint names the file, row and value."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import DUMMY_ID, FLAG_SPELLINGS, PRIVATE_COLUMN, Spellings

# Only where a number, date or known code is expected: elsewhere `NA` may be a value.
MISSING_MARKS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "-", ".", "?")
_DATE_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%d%b%Y"),
)


def plain(text: str) -> str:
    """A name or code without its case, spaces and separators."""
    return re.sub(r"[\s_\-\ufeff]+", "", text.casefold())


def is_private(column: str) -> bool:
    return re.search(PRIVATE_COLUMN, plain(column)) is not None


def cell_text(value: object) -> str:
    if isinstance(value, float | np.floating) and value % 1 == 0 and abs(float(value)) < 1e15:
        return str(int(value))
    return value.isoformat() if isinstance(value, date) else str(value)


@dataclass(frozen=True)
class Table:
    """`frame` is indexed by the row numbers that the user sees in `name`."""

    frame: pd.DataFrame
    name: str

    def __contains__(self, column: str) -> bool:
        return bool(self._matches(column))

    def _matches(self, column: str) -> list[str]:
        exact = [name for name in self.frame.columns if name == column]
        return exact or [name for name in self.frame.columns if plain(str(name)) == plain(column)]

    def _cells(self, column: str) -> pd.Series:
        self.require([column])
        matches = self._matches(column)
        if len(matches) > 1:
            raise MammokitError(f"{self.name} has several columns named {column}. Rename one.")
        return self.frame[matches[0]]

    def require(self, columns: Iterable[str]) -> None:
        missing = [column for column in columns if column not in self]
        if missing:
            raise MammokitError(
                f"{self.name} has no column {', '.join(missing)}. "
                f"Its columns are: {', '.join(map(str, self.frame.columns[:40]))}."
            )

    def refuse(self, rows: pd.Series, column: str, problem: str) -> None:
        """Stop at the first of `rows` that is true."""
        bad = rows.index[rows.fillna(False).to_numpy(bool)]
        if len(bad):
            value = self.text(column)[bad[0]]
            shown = "is blank" if pd.isna(value) else f"is {value!r}"
            more = f" ({len(bad) - 1:,} more rows like it.)" if len(bad) > 1 else ""
            raise MammokitError(f"{self.name}, row {bad[0]}: {column} {shown}. {problem}{more}")

    def text(self, column: str) -> pd.Series:
        codes, values = pd.factorize(self._cells(column))
        texts = [unicodedata.normalize("NFC", cell_text(value)).strip() or None for value in values]
        distinct = pd.Series([*texts, None], dtype="string")
        if distinct.dropna().str.fullmatch(r"\d+(?:[.,]0)?").all():  # Once saved as floats.
            distinct = _without_zero_decimal(distinct)
        return pd.Series(distinct.array[codes], self.frame.index, name=column)

    def _known(self, column: str) -> pd.Series:
        text = self.text(column)
        return text.mask(text.str.lower().isin(MISSING_MARKS))

    def identifier(self, column: str) -> pd.Series:
        text = self.text(column)
        self.refuse(
            text.str.fullmatch(r"\d(?:[.,]\d+)?[eE]\+\d+"),
            column,
            "A spreadsheet has rounded this identifier. Export it again with the column as text.",
        )
        return text.mask(text.str.fullmatch(DUMMY_ID).fillna(False))

    def category(self, column: str) -> pd.Series:
        """Text in which spellings that differ only by case become the commonest of them."""
        text = self.text(column)
        counts = text.value_counts().sort_index().sort_values(kind="stable")
        commonest = {spelling.casefold(): spelling for spelling in counts.index}
        return text.map({each: commonest[each.casefold()] for each in counts.index}).astype(
            "string"
        )

    def age(self, column: str) -> pd.Series:
        """In years. De-identified tables write 90+, and DICOM 057Y; 0 is a way to say unknown."""
        years = self.text(column).str.replace(r"(?i)(?<=\d) ?(\+|y|years?)$", "", regex=True)
        ages = Table(years.to_frame(), self.name).number(column)
        self.refuse((ages < 0) | (ages > 125), column, "Give the age in years, or leave it blank.")
        return ages.where(ages > 0)

    def code(self, column: str, spellings: Spellings) -> pd.Series:
        codes = {plain(word): code for code, words in spellings.items() for word in (code, *words)}
        text = _without_zero_decimal(self._known(column))
        # A minus sign is no separator: -1 is not 1.
        known = {word: codes.get(plain(word)) for word in text.dropna().unique() if word[0] != "-"}
        parsed = text.map(known).astype("string")
        self.refuse(
            text.notna() & parsed.isna(),
            column,
            f"Use one of {', '.join(spellings)}, or leave it blank.",
        )
        return parsed

    def flag(self, column: str) -> pd.Series:
        return (self.code(column, FLAG_SPELLINGS) == "1").astype("boolean")

    def number(self, column: str) -> pd.Series:
        cells = self._cells(column)
        if pd.api.types.is_numeric_dtype(cells):
            numbers = cells.astype("Float64").astype(float)
        else:
            text = self._known(column).str.replace("−", "-")
            commas = text.str.contains(",").fillna(False)
            if text[commas].str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
                self.refuse(commas, column, "Is that a decimal comma? Write 1.234 or 1234.")
            digits = text.str.removesuffix("%").str.strip().str.replace(",", ".")
            numbers = pd.to_numeric(digits, errors="coerce").astype("Float64").astype(float)
            self.refuse(text.notna() & numbers.isna(), column, "Write a number, or leave it blank.")
            numbers = numbers.mask(text.str.endswith("%").fillna(False), numbers / 100)
        self.refuse(np.isinf(numbers), column, "Write a finite number, or leave it blank.")
        return numbers

    def date(self, column: str) -> pd.Series:
        """Dates in any one spelling, provided that the column allows only one reading."""
        text = self._known(column).str.replace(r"[T ]\d{1,2}:\d\d.*", "", regex=True)
        text = text.str.replace(r"[-/., ]+", " ", regex=True)
        days = pd.Index(text.dropna().unique())
        readings = [pd.to_datetime(days, format=form, errors="coerce") for form in _DATE_FORMATS]
        readings = [each.where((each.year >= 1900) & (each.year < 2200)) for each in readings]
        fewest_failures = min(reading.isna().sum() for reading in readings)
        best, *rivals = (
            pd.Series(each, days).reindex(text).set_axis(text.index).astype("datetime64[ns]")
            for each in readings
            if each.isna().sum() == fewest_failures
        )
        self.refuse(text.notna() & best.isna(), column, "Write dates as YYYY-MM-DD.")
        for rival in rivals:
            self.refuse(
                text.notna() & (rival != best),
                column,
                "The order of day, month and year is ambiguous. Write dates as YYYY-MM-DD.",
            )
        return best


def _without_zero_decimal(text: pd.Series) -> pd.Series:
    return text.str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True)

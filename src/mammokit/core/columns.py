"""A user's table, read column by column. Every complaint names the file, row and value."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import wraps
from typing import Concatenate, ParamSpec

import numpy as np
import pandas as pd

from mammokit.core import dates
from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.vocabulary import DUMMY_ID, FLAG_SPELLINGS, PRIVATE_COLUMN, Spellings

# Only where a number, date or known code is expected: elsewhere `NA` may be a value.
MISSING_MARKS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "-", ".", "?")
_ROUNDED = "A spreadsheet has rounded this identifier. Export it again with the column as text."
_DATE_OR_ID = r"\d+[-/.]\d+[-/.]\d+|\d{6,}"

Options = ParamSpec("Options")


def plain(text: str) -> str:
    """A name or code without its case, spaces and separators."""
    return re.sub(r"[\s_\-\ufeff]+", "", text.casefold())


def codes_by_spelling(spellings: Spellings) -> dict[str, str]:
    return {plain(word): code for code, words in spellings.items() for word in (code, *words)}


def is_private(column: str) -> bool:
    return re.search(PRIVATE_COLUMN, re.sub(r"\W", "", plain(column))) is not None


def cell_text(value: object) -> str:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        is_exact = abs(float(value)) < 2.0 ** (np.finfo(type(value)).nmant + 1)
        return str(int(value)) if is_exact else f"{value:.15e}"  # Lost digits must not look exact.
    return value.isoformat() if isinstance(value, date) else str(value)


def per_value(
    parse: Callable[Concatenate["Table", str, Options], pd.Series],
) -> Callable[Concatenate["Table", str, Options], pd.Series]:
    """Parse only the first row that has each value. Errors still name the earliest row."""

    @wraps(parse)
    def parse_once(
        table: "Table", column: str, /, *args: Options.args, **options: Options.kwargs
    ) -> pd.Series:
        cells = table.cells(column)
        is_coded = isinstance(cells.dtype, pd.CategoricalDtype)
        codes = pd.factorize(cells.cat.codes if is_coded else cells, use_na_sentinel=False)[0]
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
        values = cells.iloc[firsts]
        if is_coded:
            values = values.astype(values.cat.categories.dtype if values.notna().all() else object)
        distinct = replace(table, frame=values.to_frame(column))
        if len(firsts) == len(cells):
            return parse(distinct, column, *args, **options).rename(column)
        parsed = parse(distinct, column, *args, **options)
        return pd.Series(parsed.array.take(codes), cells.index, name=column)

    return parse_once


@dataclass(frozen=True)
class Table:
    """`frame` is indexed by the row numbers that the user sees in `name`."""

    frame: pd.DataFrame
    name: str
    conventions: Conventions = field(default_factory=Conventions)
    header: tuple[str, ...] = ()  # every column of the file, loaded or not
    private: bool = False  # whether its values must stay out of messages, whatever their column

    def __contains__(self, column: str) -> bool:
        return bool(self._matches(column))

    def _matches(self, column: str) -> list[str]:
        exact = [name for name in self.frame.columns if name == column]
        return exact or [name for name in self.frame.columns if plain(str(name)) == plain(column)]

    def cells(self, column: str) -> pd.Series:
        self.require([column])
        matches = self._matches(column)
        if len(matches) > 1:
            raise MammokitError(f"{self.name} has several columns named {column}. Rename one.")
        return self.frame[matches[0]]

    def where(self, rows: pd.Series) -> "Table":
        return self if rows.all() else replace(self, frame=self.frame[rows.to_numpy(bool)])

    def require(self, columns: Iterable[str]) -> None:
        if missing := [column for column in columns if column not in self]:
            raise MammokitError(f"{self.name} has no column {', '.join(missing)}. {self.listing()}")

    def listing(self) -> str:
        present = list(map(str, self.header or self.frame.columns))
        if any(re.fullmatch(_DATE_OR_ID, name.strip()) for name in present):
            return "Its header may be missing, since it looks like a patient's row."
        return f"Its columns are: {', '.join(present[:40])}{', ...' * (len(present) > 40)}."

    def refuse(self, rows: pd.Series, column: str, problem: str) -> None:
        """Stop at the first of `rows` that is true."""
        bad = rows.index[rows.fillna(False).to_numpy(bool)]
        if len(bad):
            value = self.text(column)[bad[0]]
            shown = "cannot be used" if self.private or is_private(column) else f"is {value!r}"
            shown = "is blank" if pd.isna(value) else shown
            more = f" (At least {len(bad) - 1:,} more like it.)" if len(bad) > 1 else ""
            raise MammokitError(
                f"{self.name}, row {int(bad[0])}: {column} {shown}. {problem}{more}"
            )

    @per_value
    def text(self, column: str) -> pd.Series:
        cells = self.cells(column)
        if not pd.api.types.is_integer_dtype(cells) and not isinstance(cells.dtype, pd.StringDtype):
            texts = [None if pd.isna(value) else cell_text(value) for value in cells.array]
            cells = pd.Series(texts, cells.index, dtype=object)
        text = cells.astype("string").str.strip()
        if text.str.contains("[\u0300-\u036f]").any():
            text = text.str.normalize("NFC")
        text = text.mask(text == "")
        if text.dropna().str.fullmatch(r"-?\d+(?:[.,]0)?").all():  # Once saved as floats.
            text = without_zero_decimal(text)
        return text

    def _known(self, column: str) -> pd.Series:
        text = self.text(column)
        return text.mask(text.str.lower().isin(MISSING_MARKS))

    @per_value
    def identifier(self, column: str) -> pd.Series:
        text = self.text(column)
        self.refuse(text.str.fullmatch(r"\d(?:[.,]\d+)?[eE]\+\d+"), column, _ROUNDED)
        long = text[text.str.fullmatch(r"\d{16,}").fillna(False)]
        if len(long) >= 12 and long.str.fullmatch(r"\d{15}0+").all():  # Excel keeps 15 digits.
            self.refuse(long.notna(), column, _ROUNDED)
        return text.mask(text.str.fullmatch(DUMMY_ID + r"|#n/a|[-.?]+").fillna(False))

    def category(self, column: str) -> pd.Series:
        """Text in which spellings that differ only by case become the commonest of them."""
        text = self.text(column)
        counts = text.value_counts().sort_index().sort_values(kind="stable")
        commonest = {spelling.casefold(): spelling for spelling in counts.index}
        if len(commonest) == len(counts):
            return text
        usual = {each: commonest[each.casefold()] for each in counts.index}
        return text.map(usual).astype("string")

    def age(self, column: str) -> pd.Series:
        """In years. De-identified tables write 90+, and DICOM 057Y; 0 is a way to say unknown."""
        is_number = pd.api.types.is_numeric_dtype(self.cells(column))
        ages = self.number(column) if is_number else self._years(column)
        self.refuse((ages < 0) | (ages > 125), column, "Give the age in years, or leave it blank.")
        return ages.where(ages > 0)

    @per_value
    def _years(self, column: str) -> pd.Series:
        years = self.text(column).str.replace(r"(?i)(?<=\d) ?(\+|y|years?)$", "", regex=True)
        return Table(years.to_frame(), self.name).number(column, is_small=True)

    @per_value
    def code(self, column: str, spellings: Spellings, remedy: str = "") -> pd.Series:
        codes = codes_by_spelling(spellings)
        text = without_zero_decimal(self.text(column))
        # A minus sign is no separator: -1 is not 1.
        known = {word: codes.get(plain(word)) for word in text.dropna() if word[0] != "-"}
        parsed = text.map(known).astype("string")
        self.refuse(
            self._known(column).notna() & parsed.isna(),
            column,
            f"Use one of {', '.join(spellings)}, or leave it blank.{remedy}",
        )
        return parsed

    def flag(self, column: str) -> pd.Series:
        return (self.code(column, FLAG_SPELLINGS) == "1").astype("boolean")

    def number(self, column: str, *, is_small: bool = False) -> pd.Series:
        """With `is_small`, no value reaches 1,000, so a comma is a decimal one."""
        cells = self.cells(column)
        if pd.api.types.is_numeric_dtype(cells):
            numbers = cells.astype("Float64").astype(float)
        else:
            text = self._known(column).str.replace("−", "-")
            digits = text.str.removesuffix("%").str.strip()
            digits = digits.str.replace(",", ".") if is_small else self._pointed(digits, column)
            numbers = pd.to_numeric(digits, errors="coerce").astype("Float64").astype(float)
            self.refuse(text.notna() & numbers.isna(), column, "Write a number, or leave it blank.")
            numbers = numbers.mask(text.str.endswith("%").fillna(False), numbers / 100)
        self.refuse(np.isinf(numbers), column, "Write a finite number, or leave it blank.")
        return numbers

    def _pointed(self, text: pd.Series, column: str) -> pd.Series:
        """With a decimal point, and nothing between the thousands."""
        if decimal := self.conventions.decimal:
            between = "," if decimal == "point" else "."
            grouped = text.str.fullmatch(rf"-?[1-9]\d{{0,2}}(?:[{between}]\d{{3}})+(?:\D\d*)?")
            text = text.mask(grouped.fillna(False), text.str.replace(between, ""))
            return text.str.replace(",", ".") if decimal == "comma" else text
        commas = text.str.contains(",").fillna(False)
        if text[commas].str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
            remedy = "Is that a decimal comma? Add --decimal comma or --decimal point."
            self.refuse(commas, column, remedy)
        return text.str.replace(",", ".")

    @per_value
    def date(self, column: str) -> pd.Series:
        """Dates in any spelling, provided that the column allows only one reading."""
        text, order = self._known(column), self.conventions.date_order
        readings = dates.readings(text, order).values()
        most = max(reading.count() for reading in readings)
        best, *rivals = (reading for reading in readings if reading.count() == most)
        stated = f", or in the order {order} that was given" if order else ""
        self.refuse(text.notna() & best.isna(), column, f"Write dates as YYYY-MM-DD{stated}.")
        for rival in rivals:
            self.refuse(
                text.notna() & (rival != best),
                column,
                "The order of day, month and year is ambiguous. "
                "Add --date-order dmy or --date-order mdy, or write dates as YYYY-MM-DD.",
            )
        if best.count() >= 6:
            self.refuse(
                dates.swapped_by_a_spreadsheet(text, best),
                column,
                "Only the dates whose day could be a month were converted, so a spreadsheet has "
                "probably swapped their day and month. Export the table again.",
            )
        return best


def without_zero_decimal(text: pd.Series) -> pd.Series:
    if not text.str.contains(r"[.,]0").any():
        return text
    return text.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)

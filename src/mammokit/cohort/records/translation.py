"""One file's rows, under our names and in our codes."""

import re
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from mammokit.cohort.records.mapping import KEEP, Parser, Section, Source
from mammokit.core.columns import MISSING_MARKS, Table, per_value, without_zero_decimal
from mammokit.core.vocabulary import SEVERAL

# NA is also a pathology code, and a place, so it never stands for a blank here.
_BLANK_MARKS = frozenset(MISSING_MARKS) - {"na"}
_REMEDY = " For other codes, add `codes` to this column in the mapping file."


def kept_rows(table: Table, section: Section) -> pd.Series:
    kept = pd.Series(True, table.frame.index)
    for column, values in section.only.items():
        kept &= _is_among(table, column, values)
    for column, values in section.skip.items():
        kept &= ~_is_among(table, column, values)
    return kept


def _is_among(table: Table, column: str, values: Iterable[str]) -> pd.Series:
    """A value that ends in * stands for all that start so."""
    choices = [re.escape(_key(value)).replace(r"\*", ".*") for value in values]
    text = without_zero_decimal(table.text(column)).fillna("")
    return text.str.fullmatch("|".join(choices).replace(r"\ ", " +"), case=False).astype(bool)


def translate(table: Table, section: Section, fields: dict[str, Parser]) -> pd.DataFrame:
    """Indexed by the file's row numbers. An optional column that the file lacks is left out."""
    columns = {}
    for name, source in section.columns.items():
        if not source.optional and source.column and not any(c in table for c in source.column):
            table.require([" or ".join(source.column)])
        values = _read(table, name, source, fields.get(name, "category"))
        if values is not None:
            columns[name] = values
    return pd.DataFrame(columns, table.frame.index)


def _read(table: Table, name: str, source: Source, parser: Parser) -> pd.Series | None:
    if source.value is not None:
        constant = pd.DataFrame({name: source.value}, table.frame.index, dtype="string")
        return _parse(replace(table, frame=constant), name, parser)
    result = None
    for column in (each for each in source.column if each in table):
        is_plain = source == Source(column=source.column, optional=source.optional)
        read = (
            table if is_plain else replace(table, frame=_recode(table, column, source).to_frame())
        )
        if name == "pathology":
            read.refuse(read.text(column) == "NA", column, "Say what this code means." + _REMEDY)
        values = _parse(read, column, parser)
        if result is None:
            result = values
        elif not source.several:
            result = result.fillna(values)
        elif values.notna().any():
            result = (result + SEVERAL + values).fillna(result).fillna(values)
    if result is not None and source.several:
        return result.map(
            {text: join(text.split(SEVERAL)) for text in result.dropna().unique()}
        ).astype("string")
    return result


def join(values: Iterable[str]) -> str:
    return SEVERAL.join(sorted(set(values) - {""}))


def _parse(table: Table, column: str, parser: Parser) -> pd.Series:
    if isinstance(parser, str):
        return getattr(table, parser)(column)
    return table.code(column, parser, _REMEDY)


def _key(code: str) -> str:
    return " ".join(code.casefold().split())


@per_value
def _recode(table: Table, column: str, source: Source) -> pd.Series:
    codes = {_key(theirs): ours for theirs, ours in source.codes.items()}
    otherwise = source.otherwise if codes or source.patterns else KEEP

    def one(code: str) -> str | None:
        if _key(code) in codes:
            return codes[_key(code)]
        if not code or _key(code) in _BLANK_MARKS:
            return source.blank or ""
        for pattern, ours in source.patterns.items():
            if re.search(pattern, code, re.IGNORECASE):
                return ours
        return code if otherwise == KEEP else otherwise

    def cell(text: str) -> str | None:
        parts = [
            one(part.strip()) for part in (re.split("[,;]", text) if source.several else [text])
        ]
        return None if None in parts else join(map(str, parts))

    text = without_zero_decimal(table.text(column)).fillna("")
    recoded = pd.Series([cell(each) for each in text], text.index, dtype="string")
    accepted = ", ".join([*source.codes, *source.patterns])
    table.refuse(recoded.isna(), column, f"The mapping knows only: {accepted}.")
    return recoded

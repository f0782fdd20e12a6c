"""One file's rows, under our names and in our codes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import pandas as pd

from mammokit.cohort.records.mapping import KEEP, Parser, Section, Source
from mammokit.cohort.schema import listed
from mammokit.core.columns import MISSING_MARKS, Table, is_private, per_value, without_zero_decimal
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


@per_value
def _is_among(table: Table, column: str, values: Iterable[str]) -> pd.Series:
    """A value that ends in * stands for all that start so."""
    choices = [re.escape(_key(value)).replace(r"\*", ".*") for value in values]
    text = without_zero_decimal(table.text(column)).fillna("")
    return text.str.fullmatch("|".join(choices).replace(r"\ ", " +"), case=False).astype(bool)


def translate(table: Table, section: Section, fields: dict[str, Parser]) -> pd.DataFrame:
    """Indexed by the file's row numbers. An optional column that the file lacks is left out."""
    columns = {}
    for name, source in section.columns.items():
        if not source.optional:
            table.require(source.column)
        elif source.optional == "some" and not any(column in table for column in source.column):
            table.require([" or ".join(source.column)])
        own = replace(table, private=is_private(name))
        values = _read(own, name, source, fields.get(name, "category"))
        if values is not None:
            columns[name] = values
    return pd.DataFrame(columns, table.frame.index)


def _read(table: Table, name: str, source: Source, parser: Parser) -> pd.Series | None:
    if source.value is not None:
        constant = pd.DataFrame({name: source.value}, table.frame.index, dtype="string")
        return _parse(replace(table, frame=constant), name, parser)
    columns = [column for column in source.column if column in table]
    parts = [_read_column(table, column, name, source, parser) for column in columns]
    if len(parts) < 2:
        return parts[0] if parts else None
    if source.several:
        return listed(pd.concat([part.dropna() for part in parts])).reindex(table.frame.index)
    return reduce(pd.Series.fillna, [parts[0], *(part for part in parts[1:] if part.notna().any())])


@per_value
def _read_column(table: Table, column: str, name: str, source: Source, parser: Parser) -> pd.Series:
    if source != Source(column=source.column, optional=source.optional):
        table = replace(table, frame=_recode(table, column, source).to_frame(column))
    if name == "pathology":
        table.refuse(table.text(column) == "NA", column, "Say what this code means." + _REMEDY)
    return _parse(table, column, parser)


def _parse(table: Table, column: str, parser: Parser) -> pd.Series:
    if isinstance(parser, str):
        return getattr(table, parser)(column)
    return table.code(column, parser, _REMEDY)


def _key(code: str) -> str:
    return " ".join(code.casefold().split())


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
        return None if None in parts else SEVERAL.join(sorted(set(filter(None, parts))))

    text = without_zero_decimal(table.text(column)).fillna("")
    recoded = pd.Series([cell(each) for each in text], text.index, dtype="string")
    accepted = ", ".join([*source.codes, *source.patterns])
    table.refuse(recoded.isna(), column, f"The mapping knows only: {accepted}.")
    return recoded

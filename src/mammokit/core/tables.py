"""Reading CSV, TSV, XLSX and Parquet tables as people save them, without guessing any types."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook

from mammokit.core.columns import Table, cell_text, plain
from mammokit.core.conventions import Conventions
from mammokit.core.delimited import HEADER_SEARCH_ROWS, DelimitedFile, check_table_size, rewrite
from mammokit.core.errors import MammokitError, unknown
from mammokit.core.table_output import FORMULA

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOKS)


def read_table(
    source: str | Path | pd.DataFrame,
    expected: Iterable[str] = (),
    conventions: Conventions | None = None,
    *,
    others: bool = True,
    sheet: str | None = None,
) -> Table:
    """`expected` names find the header row. Without `others`, only those columns are loaded."""
    conventions = conventions or Conventions()
    if isinstance(source, pd.DataFrame):
        return Table(source.set_axis(range(1, len(source) + 1)), "the table", conventions)
    path, names = Path(source), set(map(plain, expected))
    if not path.is_file():
        raise MammokitError(
            f"{path} is not a file." if path.exists() else f"{path} does not exist."
        )
    try:
        if path.suffix.lower() == ".parquet":
            header, frame = _read_parquet(path, None if others else names)
        elif path.suffix.lower() in WORKBOOKS:
            header, frame = _read_workbook(path, names, sheet)
        else:
            header, frame = _read_text(path, names, others, conventions.encoding)
    except (MammokitError, OSError):
        raise
    except Exception as error:  # Each parser has errors of its own.
        raise MammokitError(f"{path} cannot be read as a table: {error}") from None
    return Table(frame, str(path), conventions, tuple(filter(None, header)))


def find_table(source: Path, *stems: str) -> Path:
    """`source` itself or, in that folder, the first of `stems` that is there in any format."""
    return find_every_table(source, *stems)[0]


def find_every_table(source: Path, *stems: str) -> list[Path]:
    """`source` itself, or all of `stems` that are in that folder: at least one."""
    if not source.is_dir():
        return [source]
    if found := find_tables(source, *stems):
        return found
    raise MammokitError(f"{source / stems[0]}.csv does not exist. Give its folder, or the table.")


def find_tables(folder: Path, *stems: str) -> list[Path]:
    """Stems may hold wildcards. A table that is there in several formats is found once."""
    found: dict[Path, Path] = {}
    for stem in stems:
        for suffix in TABLE_SUFFIXES:
            for path in sorted(folder.glob(stem + suffix)):
                found.setdefault(path.with_suffix(""), path)
    return list(found.values())


def _read_parquet(path: Path, only: set[str] | None) -> tuple[list[str], pd.DataFrame]:
    from pyarrow.parquet import read_metadata, read_schema

    header = read_schema(path).names
    columns = None if only is None else [name for name in header if plain(name) in only]
    check_table_size(path, read_metadata(path).num_rows, len(header if only is None else only))
    frame = pd.read_parquet(path, columns=columns, dtype_backend="numpy_nullable")
    frame = frame.reset_index(drop=frame.index.names == [None])
    return header, frame.set_axis(range(1, len(frame) + 1))


def _read_workbook(
    path: Path, names: set[str], sheet: str | None
) -> tuple[list[str], pd.DataFrame]:
    _check_sheets(path)
    # Calamine limits the size of an ODS sheet, but says so only if it is given the path.
    file = CalamineWorkbook.from_path(path) if path.suffix.lower() == ".ods" else path
    book = pd.read_excel(file, None, header=None, dtype=object, na_filter=False, engine="calamine")
    if sheet is not None and sheet not in book:
        raise unknown(f"sheet of {path}", sheet, book)
    tops = {
        title: book[title].head(HEADER_SEARCH_ROWS).map(_workbook_text).to_numpy().tolist()
        for title in ([sheet] if sheet else book)
    }
    title = max(tops, key=lambda each: _find_header(tops[each], names)[0][0])
    at = _find_header(tops[title], names)[1]
    header = tops[title][at] if tops[title] else []
    if header and sum(header in top for top in tops.values()) > 1:
        raise MammokitError(f"{path} has several sheets with these columns. Put their rows on one.")
    body = book[title].iloc[at + 1 :].map(_workbook_text).astype("string")
    return header, _tidy(body.set_axis(body.index + 1), header, path)


def _check_sheets(path: Path) -> None:
    """One stray cell in a far corner makes the reader allocate all the cells before it."""
    if not is_zipfile(path):
        return
    with ZipFile(path) as book:
        for name in filter(lambda name: name.startswith("xl/worksheets/"), book.namelist()):
            with book.open(name) as sheet:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner:
                columns = sum((code - 64) * 26**at for at, code in enumerate(corner[1][::-1]))
                check_table_size(path, int(corner[2]), columns)


def _workbook_text(value: object) -> str:
    """A workbook holds every number as a float, even one that pandas hands over as an integer."""
    return cell_text(float(value) if type(value) is int else value)


def _read_text(
    path: Path, names: set[str], others: bool, encoding: str | None
) -> tuple[list[str], pd.DataFrame]:
    file = DelimitedFile(path, encoding, lambda top: _find_header(top, names)[0])
    at = _find_header(file.top, names)[1]
    header = file.top[at] if file.top else []
    places = [n for n, name in enumerate(header) if others or plain(name) in names]
    if header and not places:  # The caller will name the columns that it misses.
        return header, pd.DataFrame()
    body = file.read(at, places) if places else pd.DataFrame()
    return header, _tidy(body, [header[place] for place in places], path)


def _find_header(rows: Sequence[list[str]], names: set[str]) -> tuple[tuple[int, int], int]:
    """The first row with the most expected names, else the fullest: how well it fits, and where."""
    found = [len(names.intersection(map(plain, row))) for row in rows]
    fits = [
        (count, 0 if any(found) else sum(map(bool, row)))
        for count, row in zip(found, rows, strict=True)
    ]
    best = max(fits, default=(0, 0))
    return best, fits.index(best) if fits else 0


def _tidy(body: pd.DataFrame, header: list[str], path: Path) -> pd.DataFrame:
    """Without empty rows, repeated headers, nameless columns and our own guard on formulas."""
    empty = titles = np.ones(len(body), bool)
    for name, (_, cells) in zip(header, body.items(), strict=True):
        empty = empty & cells.str.fullmatch(r"\s*").to_numpy(bool) if empty.any() else empty
        titles = titles & (cells == name).to_numpy(bool) if titles.any() else titles
    rewrite(body, "'", f"^'({FORMULA})", r"\1")
    if (empty | titles).all():
        raise MammokitError(f"{path} has no rows under its header.")
    if (empty | titles).any():
        body = body[~(empty | titles)]
    body.columns = [name.strip() for name in header]
    return body.drop(columns="", errors="ignore")

"""Tables in and out: CSV, TSV, XLSX and Parquet, as people save them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from mammokit.core.columns import Table, cell_text, plain
from mammokit.core.errors import MammokitError
from mammokit.core.output import output_file

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
WRITABLE = (".csv", ".tsv", ".parquet", ".xlsx")
XLSX_ROWS = 1_048_575
HEADER_SEARCH_ROWS = 50
# Text that a spreadsheet would run. A leading apostrophe makes it text again.
_FORMULA = r"'*[=+\-@\t\r]"


def read_table(source: str | Path | pd.DataFrame, expected: Iterable[str] = ()) -> Table:
    """Read a table without guessing any types. `expected` names help to find the header row."""
    if isinstance(source, pd.DataFrame):
        return Table(source.set_axis(range(1, len(source) + 1)), "the table")
    path = Path(source)
    if not path.is_file():
        raise MammokitError(
            f"{path} is not a file." if path.exists() else f"{path} does not exist."
        )
    suffix = path.suffix.lower()
    try:
        if suffix == ".parquet":
            frame = pd.read_parquet(path, dtype_backend="numpy_nullable")
            frame = frame.reset_index(drop=frame.index.names == [None])
            return Table(frame.set_axis(range(1, len(frame) + 1)), str(path))
        sheets = _workbook_sheets(path) if suffix in WORKBOOKS else [_text_rows(path)]
    except (MammokitError, OSError):
        raise
    except Exception as error:  # Each parser has errors of its own.
        raise MammokitError(f"{path} cannot be read as a table: {error}") from None
    names = set(map(plain, expected))
    rows = max(sheets, key=lambda sheet: _find_header(sheet, names)[0][0])
    header_at = _find_header(rows, names)[1]
    if rows and sum(rows[header_at] in sheet[:HEADER_SEARCH_ROWS] for sheet in sheets) > 1:
        raise MammokitError(f"{path} has several sheets with these columns. Put their rows on one.")
    return Table(_frame(rows, header_at, path), str(path))


def _workbook_sheets(path: Path) -> list[list[list[str]]]:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    return [sheet.map(cell_text).to_numpy().tolist() for sheet in sheets.values()]


def _text_rows(path: Path) -> list[list[str]]:
    from charset_normalizer import from_path
    from clevercsv import Sniffer

    decoded = from_path(path, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"]).best()
    if decoded is None:
        raise MammokitError(f"{path} is not text in a known encoding. Save it as CSV UTF-8.")
    text = str(decoded)
    sample = "".join(io.StringIO(text[:20_000], newline=None).readlines()[:HEADER_SEARCH_ROWS])
    dialect = Sniffer().sniff(sample, delimiters=",;\t|") if sample.strip() else None
    delimiter = (dialect and dialect.delimiter) or ","
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return list(reader)
    except csv.Error as error:
        raise MammokitError(
            f"{path}, line {reader.line_num}: check its quotes ({error})."
        ) from None


def _find_header(rows: Sequence[list[str]], names: set[str]) -> tuple[tuple[int, int], int]:
    """The first row with the most expected names, else the fullest: how well it fits, and where."""
    fits = [
        (len(names.intersection(map(plain, row))), 0 if names else sum(map(bool, row)))
        for row in rows[:HEADER_SEARCH_ROWS]
    ]
    best = max(fits, default=(0, 0))
    return best, fits.index(best) if fits else 0


def _frame(rows: list[list[str]], header_at: int, path: Path) -> pd.DataFrame:
    header = [name.strip() for name in rows[header_at]] if rows else []
    body = {
        number: row
        for number, row in enumerate(rows[header_at + 1 :], start=header_at + 2)
        if "".join(row).strip() and row != rows[header_at]
    }
    if not body:
        raise MammokitError(f"{path} has no rows under its header.")
    for number, row in body.items():
        if len(row) != len(header):
            if any(row[len(header) :]):
                raise MammokitError(
                    f"{path}, row {number} has {len(row)} values under {len(header)} column "
                    "names. Put quotes around any value that holds the separator."
                )
            body[number] = (row + [""] * len(header))[: len(header)]
    frame = pd.DataFrame(list(body.values()), index=list(body), columns=header, dtype="string")
    return frame.loc[:, [bool(name) for name in header]].apply(_unescape)


def _unescape(column: pd.Series) -> pd.Series:
    return column.mask(column.str.match("'" + _FORMULA), column.str[1:])


@contextmanager
def output_table(
    out: str | Path | None, *, force: bool
) -> Iterator[Callable[[pd.DataFrame], pd.DataFrame]]:
    """Check `out` before the work, and yield a function that writes a table there, if anywhere."""
    if out is None:
        yield lambda table: table
        return
    if Path(out).suffix.lower() not in WRITABLE:
        raise MammokitError(f"{out}: end the name with one of {', '.join(WRITABLE)}.")
    with output_file(Path(out), force=force) as partial:

        def write(table: pd.DataFrame) -> pd.DataFrame:
            write_table(table, partial)
            return table

        yield write


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write in the format that the extension names. Text never becomes a formula."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        frame.to_parquet(path, index=False)
    elif suffix == ".xlsx":
        if len(frame) > XLSX_ROWS:
            raise MammokitError(f"{len(frame):,} rows do not fit a workbook. Use .csv or .parquet.")
        as_typed = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
        frame.to_excel(path, index=False, engine="xlsxwriter", engine_kwargs=as_typed)
    else:
        texts = frame.select_dtypes(["object", "string"])
        safe = frame.assign(**{name: texts[name].map(_escape) for name in texts})
        separator = "\t" if suffix == ".tsv" else ","
        safe.rename(columns=_escape).to_csv(path, index=False, sep=separator)


def _escape(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(_FORMULA, value) else value

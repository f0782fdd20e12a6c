"""Writing tables as CSV, TSV, XLSX or Parquet. Text never becomes a formula."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import pandas as pd

from mammokit.core.errors import MammokitError
from mammokit.core.output import output_file

WRITABLE = (".csv", ".tsv", ".parquet", ".xlsx")
XLSX_ROWS = 1_048_575
# Text that a spreadsheet would run. A leading apostrophe makes it text again.
FORMULA = r"'*[=+\-@\t\r]"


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
    """Write in the format that the extension names."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        frame.to_parquet(path, index=False)
    elif suffix == ".xlsx":
        if len(frame) > XLSX_ROWS:
            raise MammokitError(f"{len(frame):,} rows do not fit a workbook. Use .csv or .parquet.")
        # In memory, since XlsxWriter reports a full disk as an error of its own.
        options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
        book = BytesIO()
        frame.to_excel(book, index=False, engine="xlsxwriter", engine_kwargs={"options": options})
        path.write_bytes(book.getbuffer())
    else:
        texts = frame.select_dtypes(["object", "string"])
        safe = frame.assign(**{name: _escape_cells(texts[name]) for name in texts})
        separator = "\t" if suffix == ".tsv" else ","
        safe.rename(columns=_escape).to_csv(path, index=False, sep=separator)


def _escape_cells(cells: pd.Series) -> pd.Series:
    is_plain = cells.dtype != object and not cells.str.match(FORMULA).any()
    return cells if is_plain else cells.map(_escape)


def _escape(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value

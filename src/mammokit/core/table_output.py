"""Writing tables as CSV, TSV, XLSX or Parquet. Text never becomes a formula."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from mammokit.core.errors import MammokitError
from mammokit.core.output import output_file

WRITABLE = (".csv", ".tsv", ".parquet", ".xlsx")
XLSX_ROWS = 1_048_575
# Text that a spreadsheet would run. A leading apostrophe makes it text again.
FORMULA = r"'*[=+\-@\t\r]"
_LEAST_WITH_EXPONENT = 1e10  # as Arrow spells it, which would hide that a long number is exact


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
        _write_text(frame, path, "\t" if suffix == ".tsv" else ",")


def _write_text(frame: pd.DataFrame, path: Path, separator: str) -> None:
    columns = [_spelt(cells) for _, cells in frame.reset_index(drop=True).items()]
    header = _spelt(pd.Series(frame.columns, dtype=object)).tolist()
    # Arrow is several times as fast as pandas, but quotes all of a table's text or none. A row of
    # one blank cell needs quotes too.
    special = f'["\r\n{separator}]'
    needs_quotes = len(columns) < 2 or any(cells.str.contains(special).any() for cells in columns)
    text = pd.DataFrame(dict(enumerate(columns)), copy=False)
    with path.open("wb") as file:
        by_pandas = text if needs_quotes else text.head(0)
        by_pandas.to_csv(file, sep=separator, header=header, index=False, lineterminator="\n")
        if not needs_quotes:
            options = csv.WriteOptions(
                include_header=False, delimiter=separator, quoting_style="none"
            )
            csv.write_csv(pa.Table.from_pandas(text), file, options)


def _spelt(cells: pd.Series) -> pd.Series:
    """As text that reads back with the same values and type, and is never a formula."""
    kind = cells.dtype.kind
    if kind in "iu" or (kind == "f" and not (cells.abs() >= _LEAST_WITH_EXPONENT).any()):
        text = pd.Series(pd.arrays.ArrowStringArray(pa.array(cells).cast(pa.large_string())))
        is_whole = (cells.round() == cells).fillna(False) & (kind == "f")
        return text.mask(is_whole, text + ".0") if is_whole.any() else text
    text = cells.astype("string[pyarrow]")
    suspects = cells[text.str.match(FORMULA, na=False)]
    formulas = [row for row, cell in suspects.items() if isinstance(cell, str)]
    return text.mask(text.index.isin(formulas), "'" + text) if formulas else text

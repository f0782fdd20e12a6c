"""A text table's encoding, separator and cells."""

import csv
import io
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from mammokit.core.errors import MammokitError

Rows = list[list[str]]
HEADER_SEARCH_ROWS = 50
MOST_ROWS, MOST_CELLS = 20_000_000, 1_000_000_000
# Other single-byte encodings cannot be told from Windows-1252, so they must be named.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "cp1252"]
_BLOCK = 1 << 23
_CODED = pa.dictionary(pa.int32(), pa.string())


def check_table_size(path: Path, rows: int, columns: int = 1) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_CELLS:
        size = f"{rows:,} rows" + f" of {columns:,} columns" * (rows <= MOST_ROWS)
        raise MammokitError(
            f"{path} has {size}, and the limit is {MOST_ROWS:,} rows or {MOST_CELLS:,} cells. "
            "Delete the rows and columns that are empty or not needed."
        )


class DelimitedFile:
    def __init__(self, path: Path, encoding: str | None, fit: Callable[[Rows], Any]) -> None:
        """The separator is the one under which the first rows `fit` the expected header best."""
        from charset_normalizer import from_bytes

        self._path = path
        self._lines, sample = _survey(path)
        check_table_size(path, self._lines - 1)
        match = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1).best()
        self._encoding = encoding or (match.encoding if match else "utf_8")
        try:
            with path.open(encoding=self._encoding) as file:
                start = "".join(islice(file, HEADER_SEARCH_ROWS)).removeprefix("\ufeff")
        except UnicodeError:
            raise self._undecodable() from None
        tops = {mark: list(_rows(io.StringIO(start), mark)) for mark in ",;\t|"}
        self._delimiter = max(tops, key=lambda mark: fit(tops[mark]))
        self.top = tops[self._delimiter]

    def read(self, header_at: int, places: list[int]) -> pd.DataFrame:
        """These columns of the rows below the header, numbered as in a spreadsheet."""
        check_table_size(self._path, self._lines - 1, len(places))
        width, ragged = len(self.top[header_at]), {}

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            ragged[row.number] = row.text
            return "skip"

        types = {str(place): self._type(header_at, place) for place in places}
        try:
            table = arrow_csv.read_csv(
                self._path,
                arrow_csv.ReadOptions(
                    use_threads=False,  # With threads, a ragged row's number is unknown.
                    block_size=_BLOCK,
                    skip_rows_after_names=header_at + 1,
                    column_names=[str(place) for place in range(width)],
                    encoding=self._encoding.replace("utf_8", "utf8"),
                ),
                arrow_csv.ParseOptions(
                    delimiter=self._delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                arrow_csv.ConvertOptions(column_types=types, include_columns=list(types)),
            )
        except (pa.ArrowInvalid, UnicodeError):
            self._check_quotes()
            raise
        last = header_at + 1 + len(table) + len(ragged)
        if last != self._lines:  # A value spans lines, or a stray quote has swallowed some.
            self._check_quotes()
        body = table.to_pandas(types_mapper={pa.large_string(): pd.StringDtype("pyarrow")}.get)
        body.index = pd.RangeIndex(header_at + 2, last + 1).difference(list(ragged))
        # Arrow sees a quote only if it comes right after a separator.
        rewrite(body, ' "', r'^ "(.*)"$', r"\1")
        if not ragged:
            return body
        rows = [self._fit(number, text, width) for number, text in ragged.items()]
        mended = pd.DataFrame(rows, list(ragged), dtype="string")[places].set_axis(
            list(types), axis=1
        )
        return pd.concat([body.astype("string"), mended]).sort_index()

    def _type(self, header_at: int, place: int) -> pa.DataType:
        """Values that repeat are smaller and quicker as categories."""
        cells = [row[place] for row in self.top[header_at + 1 :] if place < len(row)]
        return _CODED if 2 * len(set(cells)) <= len(cells) else pa.large_string()

    def _fit(self, number: int, text: str, width: int) -> list[str]:
        row = next(_rows([text], self._delimiter))
        if any(row[width:]):
            raise MammokitError(
                f"{self._path}, row {number} has {len(row)} values under {width} column "
                "names. Put quotes around any value that holds the separator."
            )
        return (row + [""] * width)[:width]

    def _check_quotes(self) -> None:
        with self._path.open(encoding=self._encoding, newline="") as file:
            reader = _rows(file, self._delimiter, strict=True)
            try:
                deque(reader, maxlen=0)
            except csv.Error as error:
                raise MammokitError(
                    f"{self._path}, line {reader.line_num}: check its quotes ({error})."
                ) from None
            except UnicodeError:
                raise self._undecodable() from None

    def _undecodable(self) -> MammokitError:
        return MammokitError(
            f"{self._path} is not text in {self._encoding}. Save it as CSV UTF-8, "
            "or name its encoding, as in --encoding cp1250."
        )


def _rows(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def rewrite(body: pd.DataFrame, start: str, pattern: str, replacement: str) -> None:
    """Replace `pattern` in the few columns that have a cell with this `start`."""
    for name, cells in body.items():
        values = cells.cat.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells
        if values.str.startswith(start).any():
            body[name] = cells.astype("string").str.replace(pattern, replacement, regex=True)


def _survey(path: Path) -> tuple[int, bytes]:
    """The number of lines, and the first stretch that can tell one encoding from another."""
    lines, sample, block = 0, b"", b""
    with path.open("rb") as file:
        for block in iter(lambda: file.read(_BLOCK) + file.readline(), b""):
            ending = "\n" if b"\n" in block else "\r"  # Old Macs end lines so.
            lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(ending)))
            if sample.isascii() and b"\0" not in sample:
                # Cut after the first byte of a line feed, UTF-16 would not decode.
                sample = block[:_BLOCK] if b"\0" in block else block
    return lines + (not block.endswith((b"\n", b"\r"))), sample

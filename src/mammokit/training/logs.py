"""A row for each epoch, kept for the model's folder and shown as it comes if asked."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from mammokit.core.errors import MammokitError
from mammokit.core.output import claim_folder
from mammokit.core.table_output import WRITABLE, output_table


class TrainingLog:
    """`live` is a table's file, or a folder for TensorBoard."""

    def __init__(self, live: Path | None = None, *, force: bool = False) -> None:
        self.fold: int | None = None
        self._rows: list[dict[str, float | None]] = []
        self._force = force
        # One for each fold. TensorBoard misorders the files of one second, and then drops epochs.
        self._writers: dict[int | None, Any] = {}
        self._file = live if live and live.suffix.lower() in WRITABLE else None
        self._board = None if self._file else live
        if self._board:
            if find_spec("tensorboard") is None:
                raise MammokitError("--log FOLDER needs TensorBoard. Run: pip install tensorboard")
            claim_folder(self._board, "log", force=force)
        self._write()  # So a file that is not ours is refused before the work.

    @property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self._rows).dropna(axis=1, how="all")

    def add(self, row: dict[str, float]) -> None:
        self._rows.append({"fold": self.fold, **row})
        self._write()
        if self._board:
            from torch.utils.tensorboard import SummaryWriter

            run = self._board / ("" if self.fold is None else f"fold-{self.fold}")
            if self.fold not in self._writers:  # It replaces what an earlier run wrote.
                self._writers[self.fold] = SummaryWriter(run, purge_step=int(row["epoch"]))
            for name in sorted(row.keys() - {"epoch"}):
                self._writers[self.fold].add_scalar(name, row[name], row["epoch"])
            self._writers[self.fold].flush()

    def close(self) -> None:
        while self._writers:
            self._writers.popitem()[1].close()

    def _write(self) -> None:
        with output_table(self._file, force=self._force) as write:
            write(self.table)

"""The files that a mapping names, as rows of our tables."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mammokit.cohort.records.mapping import FIELDS, Mapping, Section
from mammokit.cohort.records.translation import kept_rows, translate
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.tables import read_table


class MappedFiles:
    """Each file is read once, with the columns that any table takes from it."""

    def __init__(self, mapping: Mapping, folder: Path, conventions: Conventions) -> None:
        self._mapping, self._folder = mapping, folder
        self._conventions = conventions.model_dump(exclude_none=True)
        self._read: dict[tuple[Path, str | None], Table] = {}
        self._kept: dict[object, pd.Series] = {}
        self._unused: dict[str, pd.Series] = {}

    @property
    def skipped(self) -> dict[str, int]:
        """How many of each file's rows no table took."""
        return {name: int(rows.sum()) for name, rows in self._unused.items()}

    def rows(self, name: str) -> Iterator[Table]:
        for section in self._mapping.sections(name):
            for path in self._paths(section):
                table = self._table(path, section)
                if table.frame.empty:  # It has none of the columns.
                    table.require(section.names)
                choice = (path, section.sheet, str(section.only), str(section.skip))
                if choice not in self._kept:
                    self._kept[choice] = kept_rows(table, section)
                kept = self._kept[choice]
                self._unused[path.name] = self._unused.get(path.name, True) & ~kept
                if not kept.any():
                    raise MammokitError(f"`only` and `skip` leave no row of {path} for {name}.")
                yield Table(translate(table.where(kept), section, FIELDS[name]), table.name)

    def _paths(self, section: Section) -> list[Path]:
        path = self._folder / section.file
        return [path] if path.exists() else sorted(path.parent.glob(path.name)) or [path]

    def _table(self, path: Path, section: Section) -> Table:
        stated = dict(self._conventions)
        for part in (self._mapping, section):
            stated |= part.model_dump(include=set(Conventions.model_fields), exclude_none=True)
        conventions, key = Conventions(**stated), (path, section.sheet)
        if key not in self._read:
            sections = (each for name in FIELDS for each in self._mapping.sections(name))
            names = [
                name
                for each in sections
                if each.sheet == section.sheet and path in self._paths(each)
                for name in each.names
            ]
            self._read[key] = read_table(
                path, names, conventions, others=False, sheet=section.sheet
            )
        return replace(self._read[key], conventions=conventions)

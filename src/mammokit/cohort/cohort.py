"""A cohort: Parquet tables of images, exams and women, and the root of the images' paths."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from mammokit import __version__
from mammokit.core.errors import MammokitError, unknown
from mammokit.core.hashing import fingerprint
from mammokit.core.output import atomic, read_description, write_json

FORMAT_VERSION = 1
TABLES = ("images", "exams", "patients", "findings", "procedures", "diagnoses", "labels", "splits")
# A derived table holds for one set of ids: the table and column that list them.
_MADE_FROM = {"splits": ("patients", "patient_id"), "labels": ("exams", "exam_id")}
_REMAKE = {
    "splits": "Run `mammokit split` on it.",
    "labels": "Import it from a table that has a cancer column.",
}


@dataclass(frozen=True)
class Cohort:
    root: Path
    source: str
    tables: dict[str, pd.DataFrame] = field(repr=False)
    name: str = "the cohort"
    folder: Path | None = None  # where it is stored, if it is whole

    @property
    def images(self) -> pd.DataFrame:
        return self.tables["images"]

    @property
    def exams(self) -> pd.DataFrame:
        return self.tables["exams"]

    def table(self, name: str) -> pd.DataFrame:
        if name not in TABLES:
            raise unknown("table", name, self.tables)
        if name not in self.tables:
            remedy = _REMAKE.get(name, f"It has: {', '.join(self.tables)}.")
            raise MammokitError(f"{self.name} has no {name} table. {remedy}")
        if not self.is_current(name):
            raise MammokitError(
                f"The {name} of {self.name} are stale: its {_MADE_FROM[name][0]} have changed "
                f"since they were made. {_REMAKE[name]}"
            )
        return self.tables[name]

    def is_current(self, name: str) -> bool:
        if name not in self.tables:
            return False
        return name not in _MADE_FROM or self.tables[name].attrs.get("made_from") == self._basis(
            name
        )

    def with_table(self, name: str, table: pd.DataFrame) -> Self:
        if name in _MADE_FROM:
            table.attrs["made_from"] = self._basis(name)
        return replace(self, tables=self.tables | {name: table})

    def _basis(self, name: str) -> str:
        table, column = _MADE_FROM[name]
        return fingerprint(sorted(self.tables[table][column]))

    def of_women(self, patient_ids: Iterable[str]) -> Self:
        """The part of the cohort that belongs to these women, with all of their exams."""
        return self._where("patient_id", list(patient_ids))

    def of_exams(self, exam_ids: Iterable[str]) -> Self:
        part = self._where("exam_id", list(exam_ids))
        return part.of_women(part.exams["patient_id"])

    def _where(self, column: str, ids: list[str]) -> Self:
        parts = {
            name: table[table[column].isin(ids)] if column in table else table
            for name, table in self.tables.items()
            if self.is_current(name)
        }
        part = replace(self, tables=parts, folder=None)
        for name in _MADE_FROM.keys() & parts.keys():
            part = part.with_table(name, parts[name])
        return part

    def of_split(self, split: str) -> Self:
        splits = self.table("splits")
        present = sorted(splits["split"].dropna().unique())
        if split not in present:
            raise MammokitError(f"{self.name} has no {split} split. It has: {', '.join(present)}.")
        return self.of_women(splits.loc[splits["split"] == split, "patient_id"])

    def paths(self, images: pd.DataFrame) -> list[Path]:
        if not self.root.is_dir():
            raise MammokitError(
                f"The images of {self.name} were in {self.root}, which is gone. "
                'Put their new folder in "root" in its cohort.json.'
            )
        return [self.root / path for path in images["path"]]

    def save(self, folder: Path) -> None:
        for name in self.tables:
            self.save_table(name, folder)
        description = {
            "format_version": FORMAT_VERSION,
            "mammokit": __version__,
            "source": self.source,
            "root": str(self.root),
        }
        write_json(folder / "cohort.json", description)

    def save_table(self, name: str, folder: Path) -> None:
        with atomic(folder / f"{name}.parquet") as partial:
            self.tables[name].to_parquet(partial, index=False)


def is_cohort(folder: Path) -> bool:
    return (folder / "cohort.json").is_file()


def open_cohort(source: str | Path | Cohort) -> Cohort:
    if isinstance(source, Cohort):
        return source
    folder, remedy = Path(source), "Make one with `mammokit index` or `mammokit import`."
    description = read_description(folder, "cohort", FORMAT_VERSION, remedy)
    tables = {}
    for name in TABLES:
        path = folder / f"{name}.parquet"
        if path.exists() or name in ("images", "exams", "patients"):
            try:
                tables[name] = pd.read_parquet(path)
            except (OSError, ValueError):
                raise MammokitError(f"{path} is missing or damaged. {remedy}") from None
    root = (folder / description.get("root", ".")).absolute()
    return Cohort(root, description.get("source", ""), tables, str(folder), folder.absolute())

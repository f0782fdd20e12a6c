"""A cohort: Parquet tables of images, exams and women, and the root of the images' paths."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from mammokit import __version__
from mammokit.cohort.schema import BOX, conform
from mammokit.core.errors import MammokitError, unknown
from mammokit.core.hashing import fingerprint, hash_file
from mammokit.core.output import atomic, read_description, write_json
from mammokit.core.settings import Settings
from mammokit.stats.arrays import Floats

if TYPE_CHECKING:
    from mammokit.imaging.scans import Scan

FORMAT_VERSION = 1
SIMULATED = "These records are simulated."
CASE_CONTROL = (
    "It is a case-control sample, so precision and absolute risk hold only after weighting."
)
RECORDS = ("exams", "patients", "findings", "procedures", "diagnoses")
TABLES = ("images", *RECORDS, "labels", "splits", "unmatched")
# A derived table holds for one set of ids: the table and column that list them.
_MADE_FROM = {"splits": ("patients", "patient_id"), "labels": ("exams", "exam_id")}
_REMAKE = {
    "splits": "Run `mammokit split` on it.",
    "labels": "Run `mammokit label` on it, or import a table that has a cancer column.",
}


class Coverage(Settings):
    """The last days for which the hospital's tables, and the cancer registry, are complete."""

    data_end: date | None = None
    registry_complete: date | None = None


@dataclass(frozen=True)
class Cohort:
    root: Path
    source: str
    tables: dict[str, pd.DataFrame] = field(repr=False)
    name: str = "the cohort"
    folder: Path | None = None  # where it is stored, if it is whole
    coverage: Coverage = field(default_factory=Coverage)
    notes: tuple[str, ...] = ()  # what its reader had to assume
    records: str = field(default="", repr=False)  # a fingerprint of its stored clinical tables

    @property
    def images(self) -> pd.DataFrame:
        return self.tables["images"]

    @property
    def exams(self) -> pd.DataFrame:
        return self.tables["exams"]

    @property
    def is_phantom(self) -> bool:
        return SIMULATED in self.notes or bool(self.images["phantom"].any())

    @property
    def is_case_control(self) -> bool:
        return CASE_CONTROL in self.notes

    def table(self, name: str) -> pd.DataFrame:
        if name not in TABLES:
            raise unknown("table", name, self.tables)
        if name not in self.tables:
            remedy = _REMAKE.get(name, f"It has: {', '.join(self.tables)}.")
            raise MammokitError(f"{self.name} has no {name} table. {remedy}")
        if not self.is_current(name):
            raise MammokitError(
                f"The {name} of {self.name} are stale: it has changed since they were made. "
                f"{_REMAKE[name]}"
            )
        return self.tables[name]

    def is_current(self, name: str) -> bool:
        if name not in self.tables:
            return False
        if name not in _MADE_FROM:
            return True
        made = self.tables[name].attrs
        same_records = made.get("records", self.records) == self.records
        return same_records and made.get("made_from") == self._basis(name)

    def with_table(self, name: str, table: pd.DataFrame) -> Self:
        self._stamp(name, table)
        return replace(self, tables=self.tables | {name: table})

    def _stamp(self, name: str, table: pd.DataFrame) -> None:
        if name in _MADE_FROM:
            table.attrs["made_from"] = self._basis(name)

    def _basis(self, name: str) -> str:
        table, column = _MADE_FROM[name]
        ids, known = self.tables[table][column], self._bases
        # A table can be edited in place, and comparing its ids is far quicker than hashing them.
        if name not in known or not known[name][0].equals(ids):
            known[name] = ids.copy(), fingerprint(sorted(ids.tolist()))
        return known[name][1]

    @cached_property
    def _bases(self) -> dict[str, tuple[pd.Series, str]]:
        return {}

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
        for name, table in parts.items():
            part._stamp(name, table)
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

    def scans(self, images: pd.DataFrame) -> list["Scan"]:
        """One for each row, which may be any file of a series of slices, or a copy of one."""
        from mammokit.imaging.scans import Scan  # Work on tables alone needs no image library.

        slices = self.images[self.images["slice"].notna() & self.images["rank"].notna()]
        slices = slices[slices["image_id"].isin(images["image_id"])].sort_values("slice")
        paths = self.paths(slices)
        series = {
            image: Scan(tuple(paths[row] for row in rows), len(rows))
            for image, rows in slices.groupby("image_id").indices.items()
        }
        columns = images["image_id"], images["frames"].fillna(1)
        files = zip(self.paths(images), *(each.tolist() for each in columns), strict=True)
        return [series.get(image) or Scan((path,), frames) for path, image, frames in files]

    def boxes(self) -> dict[str, Floats]:
        """The findings' boxes, [box, (x, y, width, height)], by image id."""
        findings = conform("findings", self.tables.get("findings")).dropna(subset=BOX)
        boxes = findings[BOX].to_numpy(float)
        return {image: boxes[rows] for image, rows in findings.groupby("image_id").indices.items()}

    def save(self, folder: Path) -> None:
        for name in self.tables:
            self.save_table(name, folder)
        description = {
            "format_version": FORMAT_VERSION,
            "mammokit": __version__,
            "source": self.source,
            "root": str(self.root),
            "coverage": self.coverage.model_dump(mode="json"),
            "notes": self.notes,
        }
        write_json(folder / "cohort.json", description)

    def save_table(self, name: str, folder: Path) -> None:
        with atomic(folder / f"{name}.parquet") as partial:
            self.tables[name].to_parquet(partial, index=False)


def store_table(changed: Cohort, name: str, source: str | Path | Cohort) -> pd.DataFrame:
    """Save one table of a cohort that was opened from `source`, and keep `source` up to date."""
    if changed.folder is None:
        raise MammokitError(f"Only a whole, stored cohort can be given new {name}.")
    changed.save_table(name, changed.folder)
    if isinstance(source, Cohort):
        source.tables[name] = changed.tables[name]
    return changed.table(name)


def is_cohort(folder: Path) -> bool:
    return (folder / "cohort.json").is_file()


def reopen(saved: Cohort, folder: Path) -> Cohort:
    """A cohort that was just saved, with any labels and splits that the folder already had."""
    stored = open_cohort(folder, [name for name in TABLES if name not in saved.tables])
    return replace(stored, tables=saved.tables | stored.tables)


def open_cohort(source: str | Path | Cohort, names: Iterable[str] = TABLES) -> Cohort:
    """Work that needs only some tables can name them."""
    if isinstance(source, Cohort):
        return source
    folder, remedy = Path(source), "Make one with `mammokit index` or `mammokit import`."
    description = read_description(folder, "cohort", FORMAT_VERSION, remedy)
    paths = {name: folder / f"{name}.parquet" for name in TABLES}
    tables = {}
    for name in names:
        if paths[name].exists() or name in ("images", "exams", "patients"):
            try:
                tables[name] = pd.read_parquet(paths[name])
            except (OSError, ValueError):
                raise MammokitError(f"{paths[name]} is missing or damaged. {remedy}") from None
    coverage = Coverage.parse(description.get("coverage", {}), str(folder / "cohort.json"))
    records = [hash_file(paths[name]) for name in RECORDS if paths[name].exists()]
    return Cohort(
        root=(folder / description.get("root", ".")).absolute(),
        source=description.get("source", ""),
        tables=tables,
        name=str(folder),
        folder=folder.absolute(),
        coverage=coverage,
        notes=tuple(description.get("notes", ())),
        records=fingerprint(records, coverage.model_dump()),
    )

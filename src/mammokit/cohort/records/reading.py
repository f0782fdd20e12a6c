"""From a mapping and its files to a cohort without images."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

import pandas as pd

from mammokit.cohort.cohort import SIMULATED, Cohort, Coverage
from mammokit.cohort.files import no_images
from mammokit.cohort.records import matching
from mammokit.cohort.records.exams import add_women, build_exams
from mammokit.cohort.records.mapping import FIELDS, Mapping, Section
from mammokit.cohort.records.translation import kept_rows, translate
from mammokit.cohort.schema import conform
from mammokit.core.columns import Table
from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.tables import read_table
from mammokit.core.vocabulary import BOTH, CANCERS, FINDING_TYPES
from mammokit.core.wording import count

_NO_WOMAN = "names a woman with no exam"


def read_records(mapping: Mapping, folder: Path, source: str, conventions: Conventions) -> Cohort:
    """Files are relative to `folder`. Rows that belong to no exam or woman go to `unmatched`."""
    files = _Files(mapping, folder, conventions)
    exams = build_exams(pd.concat(map(_checked_exams, files.rows("exams"))))
    left: list[pd.DataFrame] = []

    def gather(name: str, attach: Callable[[Table, pd.DataFrame], _Attached]) -> pd.DataFrame:
        parts = []
        for rows in files.rows(name):
            frame, ids, reason = attach(rows, exams)
            if len(reason) and reason.notna().all():
                raise MammokitError(
                    f"No {ids.name} in {rows.name} is among those of the exams. Its first is "
                    f"{ids.iloc[0]!r}. Check that the mapping names the same kind of id in both."
                )
            where = Path(rows.name).name
            left.append(
                matching.unmatched(where, ids[reason.notna()], f"a row of {name} " + reason)
            )
            parts.append(frame[reason.isna()])
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    tables = {"images": no_images()}
    for name, attach in _ATTACH.items():
        if mapping.sections(name):
            table = conform(name, gather(name, attach)).drop_duplicates()
            tables[name] = table.sort_values(list(table.columns), ignore_index=True)
    women = gather("patients", _of_woman)
    tables["exams"], tables["patients"] = add_women(exams.drop(columns="own_id"), women)
    tables["unmatched"] = pd.concat([conform("unmatched"), *left], ignore_index=True)

    notes = [
        f"Skipped as the mapping says: {count(rows, 'row')} of {name}."
        for name, rows in files.skipped.items()
        if rows
    ]
    if undated := tables.get("procedures", conform("procedures"))["date"].isna().sum():
        notes.append(f"With no date, and so dated by their exam: {count(undated, 'procedure')}.")
    notes += [SIMULATED] * mapping.simulated
    ends = {name: getattr(mapping, name) for name in Coverage.model_fields}
    coverage = Coverage(**{name: end for name, end in ends.items() if isinstance(end, date)})
    return Cohort(folder.resolve(), source, tables, coverage=coverage, notes=tuple(notes))


class _Files:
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


def _checked_exams(rows: Table) -> pd.DataFrame:
    frame = rows.frame
    rows.refuse(frame["patient_id"].isna(), "patient_id", "Every exam needs its woman.")
    ids = frame.filter(["accession", "exam_id"])
    rows.refuse(ids.isna().all(axis=1), ids.columns[0], "Every exam needs its id.")
    return frame


# The rows with their ids resolved, the ids as written, and why any row belongs nowhere.
_Attached = tuple[pd.DataFrame, pd.Series, pd.Series]


def _of_woman(rows: Table, exams: pd.DataFrame) -> _Attached:
    ids = rows.frame["patient_id"]
    matching.check_spelling(rows, "patient_id", exams["patient_id"], "the exams")
    is_stranger = matching.places(ids, exams["patient_id"]) < 0
    return rows.frame, ids, pd.Series(index=ids.index, dtype="string").mask(is_stranger, _NO_WOMAN)


def _of_exam(rows: Table, exams: pd.DataFrame) -> _Attached:
    at, reason = matching.find_exams(rows, exams)
    found = exams[["patient_id", "exam_id"]].reindex(at).set_axis(at.index)
    ids = rows.frame.filter(["accession", "exam_id"]).iloc[:, 0]
    return rows.frame.drop(columns="accession", errors="ignore").assign(**found), ids, reason


def _findings(rows: Table, exams: pd.DataFrame) -> _Attached:
    frame, ids, reason = _of_exam(rows, exams)
    frame["side"] = frame["side"].fillna(BOTH) if "side" in frame else BOTH
    for kind, descriptors in FINDING_TYPES.items():
        # Fat alone does not make a mass: an oil cyst has it too.
        described = frame.filter(descriptors).replace("fat-containing", pd.NA).notna().any(axis=1)
        if kind in frame or frame.columns.isin(descriptors).any():
            frame[kind] = described | (frame[kind].fillna(False) if kind in frame else False)
    return frame, ids, reason


def _procedures(rows: Table, exams: pd.DataFrame) -> _Attached:
    frame = rows.frame.reindex(columns=rows.frame.columns.union(["date", "subtype"], sort=False))
    frame = frame.astype({"date": "datetime64[ns]", "subtype": "string"})
    # One operation can find cancers of several kinds. The worst one's subtype counts.
    for kind in CANCERS:
        if f"{kind}_subtype" in frame:
            subtype = frame.pop(f"{kind}_subtype")
            pathology = frame["pathology"].mask(frame["pathology"].isna() & subtype.notna(), kind)
            frame["subtype"] = frame["subtype"].fillna(subtype[pathology.isin([kind])])
            frame["pathology"] = pathology
    rows = replace(rows, frame=frame).where(frame["pathology"].notna() | frame["date"].notna())
    if not rows.frame.columns.isin(["accession", "exam_id"]).any():
        rows.refuse(rows.frame["date"].isna(), "date", "A procedure needs its date.")
        return _of_woman(rows, exams)
    frame, ids, reason = _of_exam(rows, exams)
    if "patient_id" in rows.frame:  # A biopsy may have an accession number of its own.
        _, woman, no_woman = _of_woman(rows, exams)
        alone = reason.notna() & no_woman.isna()
        rows.refuse(alone & frame["date"].isna(), "date", "With no known exam, it needs a date.")
        frame["patient_id"], reason = frame["patient_id"].fillna(woman), reason.mask(alone)
    return frame, ids, reason


def _diagnoses(rows: Table, exams: pd.DataFrame) -> _Attached:
    described = rows.frame.drop(columns="patient_id").notna().any(axis=1)
    rows = rows.where(described)  # An extract may list every woman, with or without cancer.
    rows.refuse(rows.frame["date"].isna(), "date", "A diagnosis needs its date.")
    return _of_woman(rows, exams)


_ATTACH = {"findings": _findings, "procedures": _procedures, "diagnoses": _diagnoses}

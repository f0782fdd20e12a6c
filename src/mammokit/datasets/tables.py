"""A hospital's own exam, finding, pathology and registry tables, described by a mapping file."""

from pathlib import Path

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.records.mapping import read_mapping
from mammokit.cohort.records.reading import read_records
from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.tables import TABLE_SUFFIXES


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    path = source / "mapping.yaml" if source.is_dir() else source
    if path.suffix.lower() in TABLE_SUFFIXES:
        raise MammokitError(
            f"{path} is a table. Give the YAML file that maps its columns: see docs/records.md."
        )
    return read_records(read_mapping(path), path.parent, "tables", conventions)

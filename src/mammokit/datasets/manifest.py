"""Any archive, described by a table with one row per DICOM, PNG or JPEG file."""

from pathlib import Path

from mammokit.cohort.assembly import from_manifest
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.manifest import read_manifest
from mammokit.core.conventions import Conventions
from mammokit.core.tables import find_table


def read(source: Path, workers: int | None, conventions: Conventions) -> Cohort:
    table = find_table(source, "manifest")
    return from_manifest(table.parent, read_manifest(table, conventions), "manifest", workers)

"""Any archive, described by a table with one row per DICOM, PNG or JPEG file."""

from pathlib import Path

from mammokit.cohort.assembly import from_manifest
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.manifest import read_manifest


def read(source: Path, workers: int | None) -> Cohort:
    table = source / "manifest.csv" if source.is_dir() else source
    return from_manifest(table.parent, read_manifest(table), "manifest", workers)

"""From files to cohorts, and back."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mammokit.core.errors import MammokitError, UnusableError

if TYPE_CHECKING:
    import pandas as pd

    from mammokit.cohort.cohort import Cohort


def simulate(
    out: str | Path,
    *,
    women: int,
    seed: int = 0,
    kinds: Sequence[str] = ("ffdm",),
    site: str | None = None,
    height: int = 320,
    images: bool = True,
    workers: int | None = None,
    force: bool = False,
) -> Path:
    """Write a phantom archive: `images/`, `manifest.csv` and `truth.csv`."""
    from mammokit.core.output import output_folder
    from mammokit.phantom import simulation

    values = {"women": women, "seed": seed, "kinds": kinds, "site": site, "height": height}
    settings = simulation.Simulation.parse(values | {"images": images}, "simulate")
    with output_folder(Path(out), "simulation", force=force) as folder:
        simulation.simulate(settings, folder, workers)
    return Path(out)


def index(
    archive: str | Path,
    *,
    out: str | Path,
    metadata: str | Path | None = None,
    workers: int | None = None,
    force: bool = False,
) -> Cohort:
    """Make a cohort of a folder of DICOM files. A `metadata` manifest overrides their headers."""
    from mammokit.cohort.assembly import index_archive
    from mammokit.cohort.cohort import open_cohort
    from mammokit.core.output import output_folder

    with output_folder(Path(out), "cohort", force=force) as folder:
        index_archive(Path(archive), Path(metadata) if metadata else None, workers).save(folder)
    return open_cohort(out)


def import_dataset(
    dataset: str,
    source: str | Path,
    *,
    out: str | Path,
    workers: int | None = None,
    force: bool = False,
) -> Cohort:
    """Make a cohort of a manifest or a public dataset, given its folder or main table."""
    from mammokit.cohort.cohort import open_cohort
    from mammokit.core import registry
    from mammokit.core.output import output_folder

    reader = registry.find("mammokit.datasets", dataset, "dataset")
    with output_folder(Path(out), "cohort", force=force) as folder:
        reader.read(Path(source), workers).save(folder)
    return open_cohort(out)


def split(
    cohort: str | Path | Cohort,
    *,
    validation: float = 0.1,
    test: float = 0.1,
    folds: int | None = None,
    seed: int = 0,
    force: bool = False,
) -> pd.DataFrame:
    """Split a cohort by woman. A split that the source gave is kept, unless `force`."""
    from mammokit.cohort.cohort import Cohort, open_cohort
    from mammokit.cohort.splits import split_cohort

    result = split_cohort(
        open_cohort(cohort),
        validation=validation,
        test=test,
        folds=folds,
        seed=seed,
        keep_source=not force,
    )
    if result.folder is None:
        raise MammokitError("Only a whole, stored cohort can be split.")
    result.save_table("splits", result.folder)
    if isinstance(cohort, Cohort):
        cohort.tables["splits"] = result.table("splits")
    return result.table("splits")


def export(
    cohort: str | Path | Cohort, table: str, *, out: str | Path | None = None, force: bool = False
) -> pd.DataFrame:
    """One of a cohort's tables, also written to `out` as CSV, TSV, Parquet or XLSX if given."""
    from mammokit.cohort.cohort import open_cohort
    from mammokit.core.tables import output_table

    with output_table(out, force=force) as write:
        return write(open_cohort(cohort).table(table))


def render(file: str | Path, *, out: str | Path, force: bool = False) -> Path:
    """Write one DICOM image as the standard displays it, as a 16-bit PNG."""
    from mammokit.core.output import output_file
    from mammokit.imaging.breast import BLANK
    from mammokit.imaging.files import read_frame, write_png

    file, out = Path(file), Path(out)
    if not file.is_file():
        raise MammokitError(f"{file} is not a file.")
    if out.suffix.lower() != ".png":
        raise MammokitError(f"{out}: end the name with .png.")
    if out.exists() and out.samefile(file):
        raise MammokitError(f"{out} is the source itself. Choose another name.")
    try:
        pixels = read_frame(file).pixels
        if pixels.min() == pixels.max():
            raise UnusableError(BLANK)
    except UnusableError as error:
        raise MammokitError(f"{file} cannot be rendered: {error}.") from None
    with output_file(out, force=force) as partial:
        write_png(pixels, partial)
    return out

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
    scenario: str = "screening",
    visits: int = 8,
    kinds: Sequence[str] = ("ffdm",),
    site: str | None = None,
    height: int | None = None,
    slices: int | None = None,
    imaged: int = 8,
    images: bool = True,
    exports: bool = False,
    workers: int | None = None,
    force: bool = False,
) -> Path:
    """Write a screening programme: `images/`, `manifest.csv`, EMBED's `tables/` and the truth.

    With `exports`, a hospital's reports and a registry take the place of the images and tables.
    """
    from mammokit.core.output import output_folder
    from mammokit.phantom import simulation

    who = {"women": women, "seed": seed, "scenario": scenario, "visits": visits, "site": site}
    what = {"kinds": kinds, "height": height, "slices": slices, "imaged": imaged}
    written = {"images": images, "exports": exports}
    settings = simulation.Simulation.parse(who | what | written, "simulate")
    with output_folder(Path(out), "simulation", force=force) as folder:
        simulation.simulate(settings, folder, workers)
    return Path(out)


def index(
    archive: str | Path,
    *,
    out: str | Path,
    metadata: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | Path | None = None,
    force: bool = False,
    **conventions: str | None,
) -> Cohort:
    """Make a cohort of a folder of DICOM files. A `metadata` manifest overrides their headers.

    `date_order`, `decimal` and `encoding` settle what a table leaves ambiguous.
    """
    from mammokit.core.pools import cluster
    from mammokit.core.runner import warm_up

    if not scheduler:
        warm_up("mammokit.dicom.header", workers)
    from mammokit.cohort.assembly import index_archive
    from mammokit.cohort.cohort import reopen
    from mammokit.core.conventions import Conventions
    from mammokit.core.output import output_folder

    manifest, stated = Path(metadata) if metadata else None, Conventions.parse(conventions, "index")
    with (
        output_folder(Path(out), "cohort", force=force) as folder,
        cluster(scheduler, Path(archive)),
    ):
        cohort = index_archive(Path(archive), manifest, workers, stated)
        cohort.save(folder)
    return reopen(cohort, Path(out))


def import_dataset(
    dataset: str,
    source: str | Path,
    *,
    out: str | Path,
    images: str | Path | Cohort | None = None,
    workers: int | None = None,
    force: bool = False,
    **conventions: str | None,
) -> Cohort:
    """Make a cohort of a manifest, a mapping file or a public dataset's folder or main table.

    `images` is an indexed archive, to be joined by accession number. `date_order`, `decimal` and
    `encoding` settle what a table leaves ambiguous.
    """
    from mammokit.cohort.cohort import open_cohort, reopen
    from mammokit.cohort.linking import link
    from mammokit.core import registry
    from mammokit.core.conventions import Conventions
    from mammokit.core.output import output_folder

    reader = registry.find("mammokit.datasets", dataset, "dataset")
    archive = None if images is None else open_cohort(images)
    if archive and archive.folder and archive.folder.resolve() == Path(out).resolve():
        raise MammokitError(
            f"--out would replace the archive's index in {out}. Name another folder."
        )
    with output_folder(Path(out), "cohort", force=force) as folder:
        cohort = reader.read(Path(source), workers, Conventions.parse(conventions, "import"))
        cohort = link(cohort, archive) if archive else cohort
        cohort.save(folder)
    return reopen(cohort, Path(out))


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
    from mammokit.cohort.cohort import open_cohort, store_table
    from mammokit.cohort.splits import split_cohort

    result = split_cohort(
        open_cohort(cohort),
        validation=validation,
        test=test,
        folds=folds,
        seed=seed,
        keep_source=not force,
    )
    return store_table(result, "splits", cohort)


def export(
    cohort: str | Path | Cohort, table: str, *, out: str | Path | None = None, force: bool = False
) -> pd.DataFrame:
    """One of a cohort's tables, also written to `out` as CSV, TSV, Parquet or XLSX if given."""
    from mammokit.cohort.cohort import open_cohort
    from mammokit.core.table_output import output_table

    with output_table(out, force=force) as write:
        return write(open_cohort(cohort).table(table))


def render(
    file: str | Path, *, out: str | Path, frame: int | None = None, force: bool = False
) -> Path:
    """Write one DICOM image as the standard displays it, as a 16-bit PNG.

    A volume's frames count from 1; the middle one is the default.
    """
    from mammokit.core.output import output_file
    from mammokit.imaging import rendering
    from mammokit.imaging.files import write_png

    file, out = Path(file), Path(out)
    if not file.is_file():
        raise MammokitError(f"{file} is not a file.")
    if out.suffix.lower() != ".png":
        raise MammokitError(f"{out}: end the name with .png.")
    if out.exists() and out.samefile(file):
        raise MammokitError(f"{out} is the source itself. Choose another name.")
    try:
        pixels = rendering.render(file, frame)
    except UnusableError as error:
        raise MammokitError(f"{file} cannot be rendered: {error}.") from None
    with output_file(out, force=force) as partial:
        write_png(pixels, partial)
    return out

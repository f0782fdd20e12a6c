from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import DateOrder, Decimal, Encoding, Force, OutFolder, Scheduler, Workers


def command(
    archive: Annotated[Path, Argument(metavar="ARCHIVE", help="A folder of DICOM files.")],
    out: OutFolder,
    metadata: Annotated[
        Path | None, Option(metavar="MANIFEST", help="A table that adds to or overrides headers.")
    ] = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    force: Force = False,
) -> None:
    """Make a cohort of a folder of DICOM files."""
    stated = {"date_order": date_order, "decimal": decimal, "encoding": encoding}
    cohort = api.index(
        archive,
        out=out,
        metadata=metadata,
        workers=workers,
        scheduler=scheduler,
        force=force,
        **stated,
    )
    from mammokit.cohort.summary import summarise

    print(summarise(cohort))

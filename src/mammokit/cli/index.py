from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import Force, OutFolder, Workers


def command(
    archive: Annotated[Path, Argument(metavar="ARCHIVE", help="A folder of DICOM files.")],
    out: OutFolder,
    metadata: Annotated[
        Path | None, Option(metavar="MANIFEST", help="A table that adds to or overrides headers.")
    ] = None,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Make a cohort of a folder of DICOM files."""
    from mammokit.cohort.summary import summarise

    print(summarise(api.index(archive, out=out, metadata=metadata, workers=workers, force=force)))

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import Force


def command(
    file: Annotated[Path, Argument(metavar="FILE", help="A DICOM image.")],
    out: Annotated[Path, Option(metavar="PNG", help="The 16-bit picture to write.")],
    frame: Annotated[
        int | None, Option(metavar="N", help="Of a volume, from 1.  [default: the middle]")
    ] = None,
    force: Force = False,
) -> None:
    """Draw one DICOM image as the standard displays it."""
    print(api.render(file, out=out, frame=frame, force=force))

from pathlib import Path
from typing import Annotated

from typer import Argument

from mammokit import api
from mammokit.cli.options import Force, OutFolder


def command(
    model: Annotated[
        Path,
        Argument(metavar="MODEL", help="A model of recipe mammoregnet, or one that holds one."),
    ],
    prior: Annotated[Path, Argument(metavar="PRIOR", help="The earlier image.")],
    current: Annotated[Path, Argument(metavar="CURRENT", help="The image to align it with.")],
    out: OutFolder,
    force: Force = False,
) -> None:
    """Align a prior with the current image. It also draws the difference."""
    figures = api.register(model, prior, current, out=out, force=force)
    summary = "Correlation {correlation_before:.3f} → {correlation:.3f}; {folded:.2%} folded"
    print(f"{summary.format(**figures)}. See {out / 'overview.png'}.")

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import Force, Seed, Workers


def command(
    out: Annotated[Path, Argument(metavar="OUT", help="The folder to write.")],
    women: Annotated[int, Option(metavar="N", help="How many women.")],
    seed: Seed = 0,
    kind: Annotated[
        list[str] | None, Option(metavar="K", help="ffdm (the default) or synthetic. Repeatable.")
    ] = None,
    site: Annotated[
        str | None, Option(metavar="NAME", help="north or south.  [default: both]")
    ] = None,
    height: Annotated[int, Option(metavar="PIXELS", help="The images' height.")] = 320,
    images: Annotated[bool, Option(help="Write the DICOM files, or only the tables.")] = True,
    exports: Annotated[
        bool, Option("--exports", help="Write a hospital's and a vendor's tables instead.")
    ] = False,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Write a phantom archive whose truth is known."""
    api.simulate(
        out,
        women=women,
        seed=seed,
        kinds=kind or ["ffdm"],
        site=site,
        height=height,
        images=images,
        exports=exports,
        workers=workers,
        force=force,
    )
    source = f"tables {out / 'mapping.yaml'}" if exports else f"manifest {out / 'manifest.csv'}"
    print(f"Next: mammokit import {source} --out COHORT")

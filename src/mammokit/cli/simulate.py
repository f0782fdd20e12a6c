from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import Force, Seed, Workers


def command(
    out: Annotated[Path, Argument(metavar="OUT", help="The folder to write.")],
    women: Annotated[int, Option(metavar="N", help="How many women.")],
    seed: Seed = 0,
    scenario: Annotated[
        str,
        Option(metavar="NAME", help="screening, lesion, asymmetry, change, mixed or no-signal."),
    ] = "screening",
    visits: Annotated[int, Option(metavar="N", help="The most screens that a woman has.")] = 8,
    kind: Annotated[
        list[str] | None,
        Option(metavar="K", help="ffdm (the default), synthetic or tomosynthesis. Repeatable."),
    ] = None,
    site: Annotated[
        str | None, Option(metavar="NAME", help="north or south.  [default: both]")
    ] = None,
    height: Annotated[
        int | None, Option(metavar="PIXELS", help="The images' height.  [default: the scenario's]")
    ] = None,
    slices: Annotated[
        int | None, Option(metavar="N", help="In each volume.  [default: by the height]")
    ] = None,
    imaged: Annotated[
        int, Option(metavar="N", help="Only a woman's first N screens have images.")
    ] = 8,
    images: Annotated[bool, Option(help="Write the DICOM files, or only the tables.")] = True,
    exports: Annotated[
        bool, Option("--exports", help="Write a hospital's and a registry's tables instead.")
    ] = False,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Write phantoms: simulated screening, with a known truth."""
    api.simulate(
        out,
        women=women,
        seed=seed,
        scenario=scenario,
        visits=visits,
        kinds=kind or ["ffdm"],
        site=site,
        height=height,
        slices=slices,
        imaged=imaged,
        images=images,
        exports=exports,
        workers=workers,
        force=force,
    )
    source = f"tables {out / 'mapping.yaml'}" if exports else f"embed {out}"
    print(f"Next: mammokit import {source} --out COHORT")

from typing import Annotated

from typer import Option

from mammokit import api
from mammokit.cli.options import CohortFolder, Force, Kinds, ModelName, OutFolder, Seed, Workers


def command(
    model: ModelName,
    cohort: CohortFolder,
    out: OutFolder,
    method: Annotated[
        str,
        Option(
            metavar="M", help="auto or, for density, vector, matrix, last-layer or new-last-layer."
        ),
    ] = "auto",
    max_images: Annotated[
        int | None, Option(metavar="N", help="Draw at most this many images.")
    ] = None,
    kind: Kinds = None,
    weight: Annotated[
        str | None, Option(metavar="COL", help="A case-control cohort's sampling weights.")
    ] = None,
    incidence: Annotated[
        float | None, Option(metavar="RATE", help="Or its population's cancers per woman per year.")
    ] = None,
    seed: Seed = 0,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Fit a model to a site's own images, readers and incidence."""
    adapted = api.adapt(
        model,
        cohort,
        out=out,
        method=method,
        max_images=max_images,
        kinds=kind or (),
        weight=weight,
        incidence=incidence,
        seed=seed,
        workers=workers,
        force=force,
    )
    summary = "{method} ({parameters:,} parameters), on {images:,} images of {women:,} women"
    print(f"Wrote {out}. Adaptation: {summary.format(**adapted.description.calibration[-1])}.")

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import (
    Assignments,
    CohortFolder,
    Force,
    Kinds,
    Precision,
    Scheduler,
    Split,
    Workers,
)
from mammokit.cli.reasons import print_reasons
from mammokit.core.wording import count


def command(
    encoder: Annotated[
        str, Argument(metavar="ENCODER", help="A timm name, a recipe or a model's folder.")
    ],
    cohort: CohortFolder,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Also write the features as a table.")
    ] = None,
    split: Split = None,
    kind: Kinds = None,
    assignments: Assignments = None,
    precision: Precision = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    force: Force = False,
) -> None:
    """Store each image's features, to train and predict from."""
    from mammokit.core.settings import parse_assignments

    table = api.embed(
        encoder,
        cohort,
        out=out,
        split=split,
        kinds=kind or (),
        settings=parse_assignments(assignments or []),
        precision=precision,
        workers=workers,
        scheduler=scheduler,
        force=force,
    )
    print(f"The store has the features of {count(table['reason'].isna().sum(), 'image')}.")
    print_reasons("Not encoded", table["reason"])

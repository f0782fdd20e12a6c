from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import Assignments, CohortFolder, Force, OutFolder, Workers


def command(
    recipe: Annotated[
        str, Argument(metavar="RECIPE", help="A YAML file, or a name such as density or mirai.")
    ],
    cohort: CohortFolder,
    out: OutFolder,
    assignments: Assignments = None,
    log: Annotated[
        Path | None,
        Option(metavar="PATH", help="Follow the epochs in a .csv file, or a TensorBoard folder."),
    ] = None,
    workers: Workers = None,
    devices: Annotated[int, Option(metavar="N", help="GPUs, or processes, on each machine.")] = 1,
    nodes: Annotated[int, Option(metavar="N", help="Machines, under SLURM.")] = 1,
    force: Force = False,
) -> None:
    """Train a model on a cohort's train split."""
    from mammokit.core.settings import parse_assignments

    settings = parse_assignments(assignments or [])
    model = api.train(
        recipe,
        cohort,
        out=out,
        settings=settings,
        log_to=log,
        workers=workers,
        devices=devices,
        nodes=nodes,
        force=force,
    )
    figures = (
        f"{name} {round(value, 3):g}" for name, value in model.description.validation.items()
    )
    print(f"Wrote {out}. Validation: {', '.join(figures)}.")

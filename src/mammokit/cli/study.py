from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import Assignments, CohortFolder, Force, OutFolder, Workers
from mammokit.core import registry

_STUDIES = ", ".join(registry.names("mammokit.studies"))


def command(
    name: Annotated[str, Argument(metavar="NAME", help=f"One of: {_STUDIES}.")],
    cohort: CohortFolder,
    out: OutFolder,
    target: Annotated[
        list[Path] | None, Option(metavar="COHORT", help="Another site to adapt to. Repeatable.")
    ] = None,
    scores: Annotated[
        Path | None, Option(metavar="TABLE", help="A model's scores, for subgroup-audit.")
    ] = None,
    assignments: Assignments = None,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Run a paper's whole experiment on your cohorts."""
    from mammokit.core.settings import parse_assignments

    settings = parse_assignments(assignments or [])
    result = api.study(
        name,
        cohort,
        out=out,
        targets=target or (),
        scores=scores,
        settings=settings,
        workers=workers,
        force=force,
    )
    print(*result.findings, (out / "report.html").resolve(), sep="\n")

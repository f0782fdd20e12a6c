from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import Assignments, CohortFolder, Force, Workers
from mammokit.core import registry

_STUDIES = ", ".join(registry.built_in("mammokit.studies"))


def command(
    name: Annotated[str, Argument(metavar="NAME", help=f"One of: {_STUDIES}.")],
    cohort: CohortFolder,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder to write.")] = None,
    target: Annotated[
        list[Path] | None, Option(metavar="COHORT", help="For density: another site. Repeatable.")
    ] = None,
    scores: Annotated[
        Path | None, Option(metavar="TABLE", help="For subgroup-audit: a model's scores.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]M", help="For compare: a recipe or a model's folder. Repeatable."),
    ] = None,
    predictions: Annotated[
        list[str] | None,
        Option(metavar="[NAME=]TABLE", help="For compare: a model from outside. Repeatable."),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="For compare: trainings of each recipe.")] = 1,
    final: Annotated[
        bool, Option("--final", help="For compare: judge on the test women, not on validation.")
    ] = False,
    plan: Annotated[
        bool, Option("--plan", help="List its trainings, their women and the disk needed.")
    ] = False,
    step: Annotated[
        int | None, Option(metavar="N", help="Run only this training, into the cache.")
    ] = None,
    assignments: Assignments = None,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Run a paper's whole experiment, or compare risk models."""
    from mammokit.core.settings import parse_assignments

    options: dict[str, Any] = {
        "targets": target or (),
        "scores": scores,
        "models": model or (),
        "predictions": predictions or (),
        "seeds": seeds,
        "final": final,
        "settings": parse_assignments(assignments or []),
        "workers": workers,
    }
    if plan:
        print(api.study_plan(name, cohort, **options))
    elif step is not None:
        print(f"Step {step}, {api.study_step(name, cohort, step, **options)}, is in the cache.")
    elif out is None:
        raise api.MammokitError("Give --out, the folder to write; or else --plan or --step.")
    else:
        result = api.study(name, cohort, out=out, force=force, **options)
        print(*result.findings, (out / "report.html").resolve(), sep="\n")

from pathlib import Path
from typing import Annotated

from typer import Argument, Option
from typer.models import OptionInfo

from mammokit import api
from mammokit.cli.options import DateOrder, Decimal, Encoding, Force, OutFolder


def _column(meaning: str) -> OptionInfo:
    return Option(metavar="COL", help=meaning)


def command(
    table: Annotated[Path, Argument(metavar="TABLE", help="Predictions, one row per exam.")],
    out: OutFolder,
    cohort: Annotated[
        Path | None, Option(metavar="DIR", help="Holds the truth and subgroups.")
    ] = None,
    truth: Annotated[str | None, _column("The radiologists' density.")] = None,
    probabilities: Annotated[
        str | None, Option(metavar="A,B,C,D", help="The model's four probability columns.")
    ] = None,
    predicted: Annotated[str | None, _column("The model's category.")] = None,
    by: Annotated[list[str] | None, _column("Subgroups; a:b crosses two. Repeatable.")] = None,
    exam: Annotated[str | None, _column("Exam ids or accession numbers.")] = None,
    patient: Annotated[str | None, _column("Patient ids.")] = None,
    date: Annotated[str | None, _column("Exam dates, to report by quarter.")] = None,
    weight: Annotated[str | None, _column("Sampling weights.")] = None,
    interval: Annotated[
        str | None, Option(metavar="KIND", help="score (the default), percentile or pivotal.")
    ] = None,
    resample_by: Annotated[
        str | None, Option(metavar="UNIT", help="woman (the default) or exam.")
    ] = None,
    resamples: Annotated[int | None, Option(metavar="N", help="[default: 2000]")] = None,
    seed: Annotated[int | None, Option(metavar="S", help="[default: 0]")] = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    config: Annotated[Path | None, Option(metavar="FILE", help="These options, in YAML.")] = None,
    force: Force = False,
) -> None:
    """Report how well a model agrees with radiologists, and for whom."""
    result = api.audit(
        table,
        out=out,
        cohort=cohort,
        config=config,
        force=force,
        truth=truth,
        probabilities=probabilities,
        predicted=predicted,
        by=by or None,
        exam=exam,
        patient=patient,
        date=date,
        weight=weight,
        interval=interval,
        resample_by=resample_by,
        resamples=resamples,
        seed=seed,
        date_order=date_order,
        decimal=decimal,
        encoding=encoding,
    )
    for reason, rows in result.record["left_out"].items():
        print(f"Left out ({rows:,}): {reason}")
    print(*result.findings, (out / "report.html").resolve(), sep="\n")

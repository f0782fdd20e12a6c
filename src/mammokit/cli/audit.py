from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option
from typer.models import OptionInfo

from mammokit import api
from mammokit.cli.options import DateOrder, Decimal, Encoding, Force, OutFolder, Workers


def _option(metavar: str, meaning: str) -> OptionInfo:
    return Option(metavar=metavar, help=meaning)


Text = str | None
Texts = list[str] | None


def command(
    context: Context,
    table: Annotated[Path, Argument(metavar="TABLE", help="A model's scores, risks or densities.")],
    out: OutFolder,
    cohort: Annotated[Path | None, _option("DIR", "Holds the truth and subgroups.")] = None,
    by: Annotated[Texts, _option("COL", "Subgroups; a:b crosses two. Repeatable.")] = None,
    adjust_for: Annotated[Texts, _option("COL", "Case mix to allow for. Repeatable.")] = None,
    exam: Annotated[Text, _option("COL", "Exam ids or accession numbers.")] = None,
    patient: Annotated[Text, _option("COL", "Patient ids.")] = None,
    date: Annotated[Text, _option("COL", "Exam dates, to report by quarter.")] = None,
    weight: Annotated[Text, _option("COL", "Sampling weights.")] = None,
    unit: Annotated[Text, _option("COL", "Merge the rows that share it, by maximum.")] = None,
    per: Annotated[Text, _option("UNIT", "exam (the default) or breast.")] = None,
    threshold: Annotated[
        list[float] | None, _option("T", "Flags scores or risks of T or more.")
    ] = None,
    score: Annotated[Texts, _option("COL", "Detection: a model's score. Repeatable.")] = None,
    label: Annotated[Text, _option("COL", "Detection: 1 for cancer, else 0.")] = None,
    outcome: Annotated[Text, _option("COL", "Detection: the outcome, as label gives it.")] = None,
    recalled: Annotated[Text, _option("COL", "Detection: the radiologists' recalls.")] = None,
    interval_cancers: Annotated[
        Text, _option("HOW", "Detection: include (default) or exclude.")
    ] = None,
    target: Annotated[
        Texts, _option("AIM", "Detection: as in sensitivity=0.9, or radiologists.")
    ] = None,
    claimed: Annotated[Path | None, _option("FILE", "Detection: the vendor's figures.")] = None,
    prevalence: Annotated[
        float | None, _option("P", "Detection: weight to this share of cancers.")
    ] = None,
    review: Annotated[int | None, _option("N", "Detection: errors to list.  [default: 10]")] = None,
    risk: Annotated[Texts, _option("PREFIX", "Risk: columns PREFIX1, ... Repeatable.")] = None,
    time: Annotated[Text, _option("COL", "Risk: years to cancer or censoring.")] = None,
    event: Annotated[Text, _option("COL", "Risk: 1 if that ended in cancer.")] = None,
    landmark_days: Annotated[
        int | None, _option("N", "Risk: also judge from day N on.  [default: 180]")
    ] = None,
    truth: Annotated[Text, _option("COL", "Density: the radiologists' category.")] = None,
    probabilities: Annotated[Text, _option("A,B,C,D", "Density: the model's four columns.")] = None,
    predicted: Annotated[Text, _option("COL", "Density: the model's category.")] = None,
    interval: Annotated[
        Text, _option("KIND", "score (the default), percentile or pivotal.")
    ] = None,
    resample_by: Annotated[Text, _option("UNIT", "woman (the default) or exam.")] = None,
    resamples: Annotated[int | None, _option("N", "For the intervals.  [default: 2000]")] = None,
    seed: Annotated[int | None, _option("S", "For the resamples.  [default: 0]")] = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    config: Annotated[Path | None, _option("FILE", "These options, in YAML.")] = None,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Report how well a model works, and for whom. It may be of detection, risk or density."""
    result = api.audit(
        **{name: each for name, each in context.params.items() if each not in ((), [])}
    )
    for reason, rows in result.record["left_out"].items():
        print(f"Left out ({rows:,}): {reason}")
    print(*result.findings, (out / "report.html").resolve(), sep="\n")

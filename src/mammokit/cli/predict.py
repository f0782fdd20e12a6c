from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import (
    Force,
    Kinds,
    ModelName,
    OutTable,
    Precision,
    Scheduler,
    Split,
    Workers,
)
from mammokit.cli.reasons import print_reasons
from mammokit.core.wording import count


def command(
    model: ModelName,
    source: Annotated[
        Path, Argument(metavar="INPUT", help="A cohort, or a folder of DICOM files.")
    ],
    out: OutTable,
    split: Split = None,
    kind: Kinds = None,
    precision: Precision = "auto",
    explain: Annotated[
        Path | None, Option(metavar="DIR", help="Draw where the model looked, for each exam.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    force: Force = False,
) -> None:
    """Score every exam, or say why it cannot be scored."""
    table = api.predict(
        model,
        source,
        out=out,
        split=split,
        kinds=kind or (),
        precision=precision,
        explain=explain,
        workers=workers,
        scheduler=scheduler,
        force=force,
    )
    scored = table["reason"].isna()
    print(f"Wrote {out}: {count(scored.sum(), 'exam')} scored.")
    print_reasons("Not scored", table["reason"])
    if table["reason"].str.contains("(?:side|view) unknown").any():
        print(
            "Give the sides and views that headers lack in a manifest, and score that cohort:\n"
            "  mammokit index FOLDER --metadata MANIFEST --out COHORT"
        )
    if partly := table.loc[scored, "skipped"].count():
        print(f"Scored without some of their images ({partly:,}): see the `skipped` column.")

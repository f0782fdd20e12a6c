from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import Force, OutFolder, Workers


def command(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Where Mirai's snapshots.zip was unpacked.")
    ],
    out: OutFolder,
    allow_unknown: Annotated[
        bool, Option("--allow-unknown", help="Admit files whose hashes are not the released ones.")
    ] = False,
    check: Annotated[
        Path | None,
        Option(metavar="DEMO_FOLDER", help="Compare with the published risks of its demo exam."),
    ] = None,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Make a model of Mirai's released weights. It runs none of their code."""
    api.import_mirai(
        folder, out=out, allow_unknown=allow_unknown, check=check, workers=workers, force=force
    )
    print(f"Wrote {out}. Next: mammokit predict {out} DICOM_FOLDER --out risks.csv")

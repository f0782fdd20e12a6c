from pathlib import Path
from typing import Annotated

from typer import Argument

from mammokit import api
from mammokit.cli.options import Force, OutFolder, Workers
from mammokit.core import registry

_DATASETS = ", ".join(registry.names("mammokit.datasets"))


def command(
    dataset: Annotated[str, Argument(metavar="DATASET", help=f"One of: {_DATASETS}.")],
    source: Annotated[Path, Argument(metavar="SOURCE", help="Its folder or main table.")],
    out: OutFolder,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Make a cohort of a manifest or a public dataset."""
    from mammokit.cohort.summary import summarise

    print(summarise(api.import_dataset(dataset, source, out=out, workers=workers, force=force)))

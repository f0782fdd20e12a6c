from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mammokit import api
from mammokit.cli.options import DateOrder, Decimal, Encoding, Force, OutFolder, Workers
from mammokit.core import registry

_DATASETS = ", ".join(registry.built_in("mammokit.datasets"))


def command(
    dataset: Annotated[str, Argument(metavar="DATASET", help=f"One of: {_DATASETS}.")],
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="Its folder, main table or mapping file.")
    ],
    out: OutFolder,
    images: Annotated[
        Path | None,
        Option(metavar="COHORT", help="An indexed archive, to join by accession number."),
    ] = None,
    date_order: DateOrder = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    workers: Workers = None,
    force: Force = False,
) -> None:
    """Make a cohort of a manifest, tables or a public dataset."""
    from mammokit.cohort.summary import summarise

    stated = {"date_order": date_order, "decimal": decimal, "encoding": encoding}
    cohort = api.import_dataset(
        dataset, source, out=out, images=images, workers=workers, force=force, **stated
    )
    print(summarise(cohort))

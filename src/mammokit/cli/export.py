from typing import Annotated

from typer import Argument

from mammokit import api
from mammokit.cli.options import CohortFolder, Force, OutTable
from mammokit.core.wording import count


def command(
    cohort: CohortFolder,
    table: Annotated[
        str, Argument(metavar="TABLE", help="images, exams, patients, labels or splits.")
    ],
    out: OutTable,
    force: Force = False,
) -> None:
    """Write one of a cohort's tables to a file."""
    print(f"Wrote {count(len(api.export(cohort, table, out=out, force=force)), 'row')} to {out}.")

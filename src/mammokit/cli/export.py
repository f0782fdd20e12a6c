from typing import Annotated

from typer import Argument

from mammokit import api
from mammokit.cli.options import CohortFolder, Force, OutTable
from mammokit.core.wording import count


def command(
    cohort: CohortFolder,
    table: Annotated[
        str, Argument(metavar="TABLE", help="Such as images, exams, labels or unmatched.")
    ],
    out: OutTable,
    force: Force = False,
) -> None:
    """Write one of a cohort's tables to a file."""
    print(f"Wrote {count(len(api.export(cohort, table, out=out, force=force)), 'row')} to {out}.")

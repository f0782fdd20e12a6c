"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

CohortFolder = Annotated[Path, Argument(metavar="COHORT", help="A cohort's folder.")]
ModelName = Annotated[str, Argument(metavar="MODEL", help="A model's folder, or density-base.")]
OutFolder = Annotated[Path, Option("--out", metavar="DIR", help="The folder to write.")]
OutTable = Annotated[
    Path, Option("--out", metavar="FILE", help="A .csv, .tsv, .parquet or .xlsx file.")
]
Force = Annotated[bool, Option("--force", help="Write over files that mammokit did not make.")]
Workers = Annotated[int | None, Option(metavar="N", help="Cores to use.  [default: all]")]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="A Dask scheduler's address or .json file, to work there."),
]
Seed = Annotated[int, Option(min=0, metavar="S", help="The same seed gives the same result.")]
DateOrder = Annotated[
    str | None,
    Option(metavar="ORDER", help="dmy, mdy or ymd, where a table's dates are ambiguous."),
]
Decimal = Annotated[
    str | None,
    Option(metavar="MARK", help="point or comma, where a table's numbers are ambiguous."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="A table's, if not Unicode or Windows-1252.")
]
Kinds = Annotated[
    list[str] | None,
    Option(
        "--kind", metavar="K", help="Use only ffdm, synthetic, tomosynthesis or film. Repeatable."
    ),
]
Split = Annotated[str | None, Option(metavar="S", help="Only this split's women.")]
Precision = Annotated[str, Option(metavar="P", help="auto, float32 or bfloat16.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, as in preset=small. Repeatable."),
]

from typing import Annotated, Any

from typer import Option

from mammokit import api
from mammokit.cli.options import CohortFolder


def command(
    cohort: CohortFolder,
    rules: Annotated[str | None, Option(metavar="NAME", help="default, or brown-mulry.")] = None,
    round_months: Annotated[
        int | None, Option(metavar="N", help="Months between screens.  [default: 12]")
    ] = None,
    data_end: Annotated[
        str | None, Option(metavar="YYYY-MM-DD", help="The last day that the tables cover.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="As in birads_3=recall. Repeatable."),
    ] = None,
    explain: Annotated[
        str | None,
        Option(metavar="EXAM", help="Show the records and rule behind one label. Changes nothing."),
    ] = None,
) -> None:
    """Give each screen its outcome and its time to cancer."""
    from mammokit.cohort.labels.flow import describe_flow
    from mammokit.core.settings import parse_assignments

    settings = parse_assignments(assignments or []) | ({"data_end": data_end} if data_end else {})
    options: dict[str, Any] = {"rules": rules, "round_months": round_months, "settings": settings}
    if explain is None:
        print(describe_flow(api.label(cohort, **options)))
    else:
        print(api.explain_label(cohort, explain, **options))

from typing import Annotated

from typer import Option

from mammokit import api
from mammokit.cli.options import CohortFolder, Seed
from mammokit.core.wording import tally


def command(
    cohort: CohortFolder,
    validation: Annotated[float, Option(metavar="SHARE", help="Of the women, to tune on.")] = 0.1,
    test: Annotated[float, Option(metavar="SHARE", help="Of the women, to test on.")] = 0.1,
    folds: Annotated[
        int | None, Option(metavar="K", help="Also put non-test women in folds.")
    ] = None,
    seed: Seed = 0,
    force: Annotated[bool, Option("--force", help="Replace a split that the source gave.")] = False,
) -> None:
    """Split a cohort by woman into train, validation and test."""
    splits = api.split(
        cohort, validation=validation, test=test, folds=folds, seed=seed, force=force
    )
    print(f"Women by split: {tally(splits['split'])}.")
    if kept := splits["from_source"].sum():
        print(f"{kept:,} keep the split that their source gave them. --force draws them afresh.")

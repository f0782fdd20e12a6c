"""What a study is asked to work on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError


@dataclass(frozen=True)
class Request:
    cohort: Cohort
    settings: Mapping[str, Any]
    workers: int | None
    targets: Sequence[Cohort] = ()
    scores: Path | pd.DataFrame | None = None

    def takes_only(self, study: str, *options: str) -> None:
        given = {"target": bool(self.targets), "scores": self.scores is not None}
        for option, is_given in given.items():
            if is_given and option not in options:
                raise MammokitError(f"The {study} study takes no --{option}.")

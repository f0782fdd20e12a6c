"""What a study is asked to work on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError

if TYPE_CHECKING:
    from mammokit.models.model import Model

Entry: TypeAlias = "str | Path | Model | pd.DataFrame"


@dataclass(frozen=True)
class Request:
    cohort: Cohort
    settings: Mapping[str, Any]
    workers: int | None
    targets: Sequence[Cohort] = ()
    scores: Path | pd.DataFrame | None = None
    models: "Sequence[Entry] | Mapping[str, Entry]" = ()
    predictions: "Sequence[Entry] | Mapping[str, Entry]" = ()
    seeds: int = 1
    final: bool = False

    def takes_only(self, study: str, *options: str) -> None:
        given = {"target": bool(self.targets), "scores": self.scores is not None}
        given |= {"model": bool(self.models), "predictions": bool(self.predictions)}
        given |= {"seeds": self.seeds != 1, "final": self.final}
        for option, is_given in given.items():
            if is_given and option not in options:
                raise MammokitError(f"The {study} study takes no --{option}.")

"""Aligning a prior with the current image. It needs no labels."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Samples
from mammokit.core.errors import MammokitError
from mammokit.models.network import Network, Outputs
from mammokit.models.task import Answered, Calibration, Task

_NO_ANSWERS = "This model aligns images, and scores nothing. Use it with `mammokit register`."


class Settings(Task):
    METHODS: ClassVar[tuple[str, ...]] = ()
    FIGURES: ClassVar[tuple[str, ...]] = ("correlation",)
    LABEL: ClassVar[str] = "usable image"

    smoothness: float = Field(1.0, ge=0)
    known_warps: float = Field(10.0, ge=0)  # on the error, in image heights, where it is known
    folding: float = Field(1e-5, ge=0)

    @property
    def outputs(self) -> int:
        return 0

    def check_answers(self) -> None:
        raise MammokitError(_NO_ANSWERS)

    def labelled(self, cohort: Cohort, samples: pd.DataFrame) -> NDArray[np.bool_]:
        return np.ones(len(samples), bool)

    def targets(self, cohort: Cohort, samples: Samples) -> Tensor:
        return torch.zeros(len(samples), dtype=torch.int64)

    def strata(self, targets: Tensor) -> NDArray[np.intp]:
        return targets.numpy()

    def loss(self, outputs: Outputs, targets: Tensor) -> Tensor:
        misfit = 2 - outputs["affine"] - outputs["after"]
        penalty = self.smoothness * outputs["roughness"] + self.folding * outputs["folding"]
        return (misfit + penalty + self.known_warps * outputs.get("error", 0.0)).mean()

    def figures(self, answered: Answered) -> dict[str, float]:
        names = {"correlation_before": "before", "correlation": "after", "folded": "folded"}
        found = {
            name: answered.outputs.get(key) for name, key in (names | {"error": "error"}).items()
        }
        return {name: each.mean().item() for name, each in found.items() if each is not None}

    def calibrate(
        self,
        members: Sequence[tuple[Network, Answered]],
        method: str,
        seed: int,
        earlier: Calibration | None,
    ) -> dict[str, Any]:
        raise MammokitError(_NO_ANSWERS)

    def columns(
        self, outputs: Outputs, samples: pd.DataFrame, calibration: Calibration | None
    ) -> pd.DataFrame:
        raise MammokitError(_NO_ANSWERS)

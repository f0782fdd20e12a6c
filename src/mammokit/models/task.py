"""What a task owns: targets, loss, calibration and output columns."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Samples
from mammokit.core.settings import Settings
from mammokit.models.network import Network, Outputs


class Answered(NamedTuple):
    """Labelled samples, with a network's outputs for them."""

    outputs: Outputs
    targets: Tensor
    samples: Samples


class Task(Settings, ABC):
    name: str
    OUTPUTS: ClassVar[int]
    METHODS: ClassVar[tuple[str, ...]]  # of calibration; the first is the default

    @abstractmethod
    def labelled(self, cohort: Cohort) -> pd.Series:
        """The ids of the exams that have a target."""

    @abstractmethod
    def targets(self, cohort: Cohort, samples: Samples) -> Tensor: ...

    @abstractmethod
    def strata(self, targets: Tensor) -> NDArray[np.intp]:
        """Each sample's class, as samplers and sanity checks count them."""

    @abstractmethod
    def loss(self, outputs: Outputs, targets: Tensor) -> Tensor:
        """The mean over samples."""

    @abstractmethod
    def figures(self, answered: Answered) -> dict[str, float]:
        """The validation figures that a model's folder records."""

    @abstractmethod
    def undo_sampling(self, network: Network, oversampling: NDArray[np.float64]) -> None:
        """Correct the last layer, in place, for how much too often each stratum was drawn."""

    @abstractmethod
    def calibrate(
        self, network: Network, answered: Answered, method: str, seed: int, trusted: bool
    ) -> dict[str, Any]:
        """Fit the last layer, in place, and say what was done. Only a `trusted` one may stay."""

    @abstractmethod
    def columns(self, outputs: Outputs, samples: Samples, calibrated: bool) -> pd.DataFrame:
        """The predictions, indexed by exam id. No outputs give the columns with no rows."""

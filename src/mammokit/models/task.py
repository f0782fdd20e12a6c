"""What a task owns: targets, loss, calibration and output columns."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Samples
from mammokit.core.settings import Settings
from mammokit.models.network import Network, Outputs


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
    def figures(self, outputs: Outputs, targets: Tensor, samples: Samples) -> dict[str, float]:
        """The validation figures that a model's folder records."""

    @abstractmethod
    def calibrate(
        self,
        network: Network,
        outputs: Outputs,
        targets: Tensor,
        samples: Samples,
        method: str,
        seed: int,
    ) -> dict[str, Any]:
        """Fit `network`'s last layer to these samples, in place, and say what was done."""

    @abstractmethod
    def columns(self, outputs: Outputs | None, samples: Samples, calibrated: bool) -> pd.DataFrame:
        """The predictions, indexed by exam id. No outputs give the columns with no rows."""

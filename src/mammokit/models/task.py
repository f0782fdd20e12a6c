"""What a task owns: targets, loss, calibration and output columns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Samples
from mammokit.core.errors import MammokitError
from mammokit.core.settings import Settings
from mammokit.models.network import Network, Outputs, concatenate

# What each calibration so far did. Where a task is given None, the model needs adaptation.
Calibration = tuple[dict[str, Any], ...]


class Answered(NamedTuple):
    """Labelled samples, with a network's outputs for them."""

    outputs: Outputs
    targets: Tensor
    samples: pd.DataFrame  # as `Samples.table`

    @property
    def women(self) -> int:
        return int(self.samples["patient_id"].nunique())

    def take(self, rows: NDArray[np.bool_]) -> "Answered":
        kept = torch.from_numpy(rows)
        outputs = {name: each[kept] for name, each in self.outputs.items()}
        return Answered(outputs, self.targets[kept], self.samples[rows])

    @classmethod
    def join(cls, parts: Sequence["Answered"]) -> "Answered":
        outputs, targets, samples = map(list, zip(*parts, strict=True))
        return cls(concatenate(outputs), torch.cat(targets), pd.concat(samples, ignore_index=True))


class Task(Settings, ABC):
    name: str
    METHODS: ClassVar[tuple[str, ...]]  # of calibration; the first is the default
    FIGURES: ClassVar[tuple[str, ...]]  # those that training may monitor; higher is better
    LABEL: ClassVar[str]  # what an exam needs, to be learned from
    UNADAPTED: ClassVar[str]  # what to tell the user of a model that needs adaptation
    MUST_CALIBRATE: ClassVar[bool] = False  # or it needs adaptation

    @property
    @abstractmethod
    def outputs(self) -> int:
        """The width of a network's last layer."""

    def for_sample(self, weight: str | None, incidence: float | None) -> Self:
        """The task on a cohort that was drawn from its population as these say."""
        if weight is not None or incidence is not None:
            raise MammokitError("--weight and --incidence are for models of risk.")
        return self

    def check_answers(self) -> None:
        """Refuse, if its models are not for predicting."""

    def eligible(self, cohort: Cohort) -> Cohort:
        """The part that it may learn from, as samples or as their priors."""
        return cohort

    @abstractmethod
    def labelled(self, cohort: Cohort, samples: pd.DataFrame) -> NDArray[np.bool_]:
        """Which of these samples, or exams, have a target."""

    @abstractmethod
    def targets(self, cohort: Cohort, samples: Samples) -> Tensor: ...

    def counted(self, targets: Tensor, *, held_out: bool) -> NDArray[np.bool_]:
        """Which labelled samples train a network or, if `held_out`, judge it. All calibrate it."""
        return np.ones(len(targets), bool)

    @abstractmethod
    def strata(self, targets: Tensor) -> NDArray[np.intp]:
        """Each sample's class, as samplers and sanity checks count them."""

    def start(self, network: Network, targets: Tensor) -> None:
        """Set a new last layer, in place, for an epoch's targets."""

    @abstractmethod
    def loss(self, outputs: Outputs, targets: Tensor) -> Tensor:
        """The mean over `loss_terms`."""

    def loss_terms(self, targets: Tensor) -> float:
        """How many there are, so that the parts of a batch add up to the whole."""
        return len(targets)

    @abstractmethod
    def figures(self, answered: Answered) -> dict[str, float]:
        """The validation figures that a model's folder records."""

    def undo_sampling(self, network: Network, oversampling: NDArray[np.float64]) -> None:
        """Correct the last layer, in place, for how much too often each stratum was drawn."""

    def why_uncalibrated(self, cohort: Cohort, targets: Tensor) -> str | None:
        """What keeps these targets from calibrating a model, if anything does."""
        return None

    @abstractmethod
    def calibrate(
        self,
        members: Sequence[tuple[Network, Answered]],
        method: str,
        seed: int,
        earlier: Calibration | None,
    ) -> dict[str, Any]:
        """Fit, and say what was done. It may change each network's last layer in place."""

    @abstractmethod
    def columns(
        self, outputs: Outputs, samples: pd.DataFrame, calibration: Calibration | None
    ) -> pd.DataFrame:
        """The predictions by exam id, with a `reason` if some can lack one.

        An ensemble repeats `samples` for each member. No outputs give the columns with no rows.
        """

    def salience(self, outputs: Outputs) -> Tensor:
        """[sample]: what an explanation explains."""
        return outputs["logits"][:, 0]

    def difference(self, exact: pd.DataFrame, other: pd.DataFrame) -> float:
        """How far apart two sets of its numeric columns are."""
        return float((other - exact).abs().max(axis=None))

"""Whether an exam, or a breast, has a cancer within its screening round."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import Field
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.current_visits import IS_CURRENT, current_visits
from mammokit.cohort.samples import Samples
from mammokit.models.breasts import by_exam, own_labels
from mammokit.models.network import Network, Outputs, penalty
from mammokit.models.task import Answered, Calibration, Task
from mammokit.stats.arrays import Floats
from mammokit.stats.bootstrap import Design
from mammokit.stats.ranking import Ranking


class Settings(Task):
    METHODS: ClassVar[tuple[str, ...]] = ("auto", "logistic")
    FIGURES: ClassVar[tuple[str, ...]] = ("auc",)
    LABEL: ClassVar[str] = "cancer label"
    UNADAPTED: ClassVar[str] = "Its scores are not probabilities until it is adapted to your exams"

    # LongiMam's cases and controls: one exam of each woman who has had this many by then.
    fewest_visits: int | None = Field(None, ge=1)
    of_views: Literal["mean", "max"] = "mean"  # a breast's score from its images'

    @property
    def outputs(self) -> int:
        return 1

    def eligible(self, cohort: Cohort) -> Cohort:
        if self.fewest_visits is None or IS_CURRENT in cohort.exams:
            return cohort
        return current_visits(cohort, self.fewest_visits)[0]

    def labelled(self, cohort: Cohort, samples: pd.DataFrame) -> NDArray[np.bool_]:
        known = ~np.isnan(own_labels(cohort, samples, "cancer"))
        if self.fewest_visits is None:
            return known
        current = cohort.exams.loc[cohort.exams[IS_CURRENT], "exam_id"]
        return known & samples["exam_id"].isin(current).to_numpy(bool)

    def targets(self, cohort: Cohort, samples: Samples) -> Tensor:
        return torch.tensor(own_labels(cohort, samples.table, "cancer"), dtype=torch.float32)

    def strata(self, targets: Tensor) -> NDArray[np.intp]:
        return targets.numpy().astype(np.intp)

    def start(self, network: Network, targets: Tensor) -> None:
        network.last_layer.bias.data.fill_(targets.mean().logit(1e-4))

    def loss(self, outputs: Outputs, targets: Tensor) -> Tensor:
        loss = functional.binary_cross_entropy_with_logits(outputs["logits"][:, 0].float(), targets)
        return loss + penalty(outputs)

    def figures(self, answered: Answered) -> dict[str, float]:
        positive, rows = answered.targets.numpy() > 0, len(answered.targets)
        if positive.all() or not positive.any():
            return {}
        scores = answered.outputs["logits"][:, 0].double().numpy()
        return {"auc": Ranking(positive, scores, Design.independent(rows)).auc().value(rows)}

    def calibrate(
        self,
        members: Sequence[tuple[Network, Answered]],
        method: str,
        seed: int,
        earlier: Calibration | None,
    ) -> dict[str, Any]:
        answered = Answered.join([each for _, each in members])
        logits, targets = answered.outputs["logits"][:, 0].double(), answered.targets.double()

        def objective(line: Floats) -> float:
            fitted = line[0] * logits + line[1]
            loss = functional.binary_cross_entropy_with_logits(fitted, targets, reduction="sum")
            return loss.item() + (line[0] - 1) ** 2 / 2 + (line[1] / 10) ** 2 / 2  # weak priors

        slope, intercept = minimize(objective, [1, 0], bounds=[(0.01, None), (None, None)]).x
        for network, _ in members:
            network.last_layer.weight.data *= slope
            network.last_layer.bias.data.mul_(slope).add_(intercept)
        return {"method": "logistic", "parameters": 2}

    def columns(
        self, outputs: Outputs, samples: pd.DataFrame, calibration: Calibration | None
    ) -> pd.DataFrame:
        scores = outputs.get("logits", torch.empty(0, 1)).double().sigmoid().numpy()
        return by_exam(pd.DataFrame(scores, columns=["score{}"]), samples, np.fmax, self.of_views)

"""BI-RADS density: four classes per image; an exam is the mean of its images' probabilities."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from mammokit.audit.density.readings import SCORE_COLUMN, DensityReadings, as_classes
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Samples
from mammokit.core.vocabulary import DENSITIES, PROBABILITY_COLUMNS
from mammokit.models.network import Network, Outputs
from mammokit.models.task import Answered, Calibration, Task
from mammokit.stats import calibration
from mammokit.stats.adjustment import Adjustment, Labelled, exam_probabilities
from mammokit.stats.shrinkage import fit_auto


class Settings(Task):
    METHODS: ClassVar[tuple[str, ...]] = tuple(calibration.METHODS)
    FIGURES: ClassVar[tuple[str, ...]] = ("accuracy", "kappa_linear", "macro_auc", "dense_auc")
    LABEL: ClassVar[str] = "density"
    UNADAPTED: ClassVar[str] = (
        "This model gives density_score only, since readers' thresholds differ between sites. "
        "For categories and probabilities, adapt it to your own labelled exams"
    )

    # Readers mostly err by one category: the label may be spread over its neighbours by this SD.
    label_spread: float = Field(0.0, ge=0)

    @property
    def outputs(self) -> int:
        return len(DENSITIES)

    def labelled(self, cohort: Cohort, samples: pd.DataFrame) -> NDArray[np.bool_]:
        read = cohort.exams.loc[cohort.exams["density"].notna(), "exam_id"]
        return samples["exam_id"].isin(read).to_numpy(bool)

    def targets(self, cohort: Cohort, samples: Samples) -> Tensor:
        density = cohort.exams.set_index("exam_id")["density"]
        return torch.tensor(as_classes(density[samples.table["exam_id"]]))

    def strata(self, targets: Tensor) -> NDArray[np.intp]:
        return targets.numpy()

    def loss(self, outputs: Outputs, targets: Tensor) -> Tensor:
        if self.label_spread:
            steps = targets[:, None] - torch.arange(self.outputs, device=targets.device)
            targets = torch.softmax(-((steps / self.label_spread) ** 2) / 2, dim=1)
        return functional.cross_entropy(outputs["logits"].float(), targets)

    def figures(self, answered: Answered) -> dict[str, float]:
        # Training drops the features between epochs, and no figure needs them.
        bare = answered.outputs | {"features": answered.outputs["logits"][:, :0]}
        data = as_labelled(answered._replace(outputs=bare))
        return exam_readings(data, data.logits).values()

    def undo_sampling(self, network: Network, oversampling: NDArray[np.float64]) -> None:
        bias = network.last_layer.bias
        bias.data -= bias.new_tensor(np.log(oversampling))

    def calibrate(
        self,
        members: Sequence[tuple[Network, Answered]],
        method: str,
        seed: int,
        earlier: Calibration | None,
    ) -> dict[str, Any]:
        fit = (calibration.METHODS | {"auto": partial(fit_auto, trusted=earlier is not None)})[
            method
        ]
        adjustments = [fit(as_labelled(answered), seed) for _, answered in members]
        for (network, _), adjustment in zip(members, adjustments, strict=True):
            _adjust(network.last_layer, adjustment)
        return {
            "method": ", ".join(sorted({each.method for each in adjustments})),
            "parameters": sum(each.parameters for each in adjustments),
        }

    def columns(
        self, outputs: Outputs, samples: pd.DataFrame, calibration: Calibration | None
    ) -> pd.DataFrame:
        exams, exam_ids = pd.factorize(samples["exam_id"])
        probabilities = np.empty((0, self.outputs))
        if outputs:
            probabilities = exam_probabilities(outputs["logits"].double().numpy(), exams)
        categories = pd.DataFrame(probabilities, exam_ids, list(PROBABILITY_COLUMNS))
        categories.insert(0, "density", pd.array(DENSITIES, "string")[probabilities.argmax(axis=1)])
        # Readers' thresholds differ between sites, so categories need a site's own labels.
        table = categories.iloc[:0].reindex(exam_ids) if calibration is None else categories
        table.insert(0, SCORE_COLUMN, probabilities @ np.linspace(0, 1, self.outputs))
        return table

    def salience(self, outputs: Outputs) -> Tensor:
        return outputs["logits"].softmax(dim=1) @ torch.arange(self.outputs).to(outputs["logits"])


def _adjust(layer: nn.Linear, adjustment: Adjustment) -> None:
    weight, bias = (each.detach().cpu().double().numpy() for each in (layer.weight, layer.bias))
    layer.load_state_dict(
        {
            "weight": torch.from_numpy(adjustment.matrix @ weight + adjustment.weights),
            "bias": torch.from_numpy(adjustment.matrix @ bias + adjustment.bias),
        }
    )


def as_labelled(answered: Answered) -> Labelled:
    outputs, targets, samples = answered
    return Labelled(
        outputs["features"].double().numpy(),
        outputs["logits"].double().numpy(),
        targets.numpy(),
        pd.factorize(samples["exam_id"])[0],
        pd.factorize(samples["patient_id"], sort=True)[0],
    )


def exam_readings(data: Labelled, logits: NDArray[np.float64]) -> DensityReadings:
    """One row per exam, in the order in which the samples first mention them."""
    first_image = np.unique(data.bags, return_index=True)[1]
    probabilities = exam_probabilities(logits, data.bags)
    return DensityReadings.of(data.classes[first_image], probabilities)

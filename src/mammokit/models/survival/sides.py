"""A woman's hazard as the sum of her breasts': the two compete to have the first cancer.

Her likelihood is that of the time, and then of the side. So a cancer of unknown side still counts.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.schema import BREASTS
from mammokit.core.errors import MammokitError
from mammokit.models.network import BREAST_LOGITS, Outputs
from mammokit.models.survival.heads import LEAST_HAZARD
from mammokit.models.survival.targets import YEARS, Yearly


def first_side(cohort: Cohort, exam_ids: pd.Series) -> Tensor:
    """[exam, side]: 1 for the breast of her first cancer; neither if that is both, or unknown."""
    labels = cohort.table("labels").set_index("exam_id").reindex(exam_ids)
    times, events = (
        labels[[name + ending for ending in BREASTS]].to_numpy(float, na_value=np.nan)
        for name in ("time_years", "event")
    )
    is_first = (events == 1) & (times <= labels[["time_years"]].to_numpy(float))
    # Where only one breast has labels, its cancers alone would count, and tilt the odds its way.
    is_first &= ~np.isnan(events).any(axis=1, keepdims=True)
    return torch.tensor(is_first & ~is_first[:, ::-1], dtype=torch.float32)


def _shares(outputs: Outputs) -> Tensor:
    """[exam, side, year]."""
    if outputs and BREAST_LOGITS not in outputs:
        raise MammokitError("This network has no hazard for each breast. Set by_breast=false.")
    hazards = functional.softplus(outputs.get(BREAST_LOGITS, torch.empty(0, 2, YEARS)).double())
    hazards = hazards.clamp(min=LEAST_HAZARD)
    return hazards / hazards.sum(dim=1, keepdim=True)


def loss(outputs: Outputs, truth: Yearly, side: Tensor) -> Tensor:
    happened = side[:, :, None] * truth.diagnosed[:, None]
    return -(happened * _shares(outputs).log().float()).sum(dim=(1, 2)).mean()


def shared_out(cumulative: Tensor, outputs: Outputs) -> dict[str, Tensor]:
    """Her cumulative hazards, which may have been recalibrated, by each breast's ending."""
    hazards = cumulative.diff(dim=1, prepend=torch.zeros_like(cumulative[:, :1]))
    own = _shares(outputs)[:, :, : hazards.shape[1]] * hazards[:, None]
    return dict(zip(BREASTS, own.cumsum(dim=2).unbind(1), strict=True))

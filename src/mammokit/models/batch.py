"""What a network is given: the distinct images, and where each belongs in each sample."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mammokit.cohort.samples import ABSENT, Samples, compact

# An image's pixels [row, column] or its stored features, by its row in `Samples.images`.
Fetch = Callable[[int], NDArray[Any]]


@dataclass(frozen=True)
class Batch:
    images: Tensor  # [image, row, column] pixels, or [image, ...] stored features
    index: Tensor  # [sample, visit, side, view] into `images`
    years_before: Tensor  # [sample, visit]
    covariates: Tensor  # [sample, covariate]
    rows: NDArray[np.int64] | None = None  # of `images` in `Samples.images`

    @property
    def present(self) -> Tensor:
        return self.index != ABSENT


def as_floats(stored: Tensor) -> Tensor:
    """Pixels or features as the store keeps them, as a network takes them."""
    return stored.float() / 65535 if stored.dtype == torch.uint16 else stored.float()


def make_batch(
    samples: Samples, rows: NDArray[np.intp], fetch: Fetch, device: torch.device
) -> Batch:
    used, index = compact(samples.index[rows])
    arrays = np.stack([fetch(image) for image in used]), index
    images, places = (torch.from_numpy(array).to(device) for array in arrays)
    return Batch(
        as_floats(images),
        places,
        torch.from_numpy(samples.years_before[rows]).to(device),
        torch.from_numpy(samples.covariates[rows]).to(device),
        used,
    )

"""What a network is given: the distinct images, and where each belongs in each sample."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mammokit.cohort.samples import ABSENT, Samples, compact

# An image's pixels, [row, column] or [slice, row, column], or its stored features, by its row in
# `Samples.images`.
Fetch = Callable[[int], NDArray[Any]]


@dataclass(frozen=True)
class Batch:
    images: Tensor  # [image, row, column] pixels, or [image, ...] stored features
    index: Tensor  # [sample, visit, side, view] into `images`
    years_before: Tensor  # [sample, visit]
    covariates: Tensor  # [sample, covariate]
    rows: NDArray[np.int64] | None = None  # of `images` in `Samples.images`
    slices: list[int] | None = None  # of each image, if any is a volume; `images` then has them all
    boxes: Tensor | None = None  # [image, row, column], 1 within a finding's box
    kinds: Tensor | None = None  # [image], into KINDS
    mixed: bool = False  # whether a head that costs as much as an encoder may use bfloat16

    @property
    def present(self) -> Tensor:
        return self.index != ABSENT


def as_floats(stored: Tensor) -> Tensor:
    """Pixels or features as the store keeps them, as a network takes them."""
    return stored.float() / 65535 if stored.dtype == torch.uint16 else stored.float()


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """From pinned memory a GPU's copy is only queued, so the next batch is made as it works."""
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


def make_batch(
    samples: Samples, rows: NDArray[np.intp], fetch: Fetch, device: torch.device
) -> Batch:
    """Of the images that these samples use."""
    used, index = compact(samples.index[rows])
    arrays, slices = [fetch(image) for image in used.tolist()], None
    if any(array.ndim == 3 for array in arrays):
        volumes = [array.reshape(-1, *array.shape[-2:]) for array in arrays]
        arrays, slices = [each for volume in volumes for each in volume], list(map(len, volumes))
    batch = batch_among(samples, rows, np.array(arrays), device, index)
    return replace(batch, rows=used, slices=slices, kinds=to_device(samples.kinds[used], device))


def batch_among(
    samples: Samples,
    rows: NDArray[np.intp],
    images: NDArray[Any],
    device: torch.device,
    index: NDArray[np.int64] | None = None,
) -> Batch:
    """Without an `index`, `images` are all of the samples' own, and nothing is copied."""
    index = samples.index[rows] if index is None else index
    others = index, samples.years_before[rows], samples.covariates[rows]
    places, years, covariates = (to_device(each, device) for each in others)
    return Batch(as_floats(to_device(images, device)), places, years, covariates)

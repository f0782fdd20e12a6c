"""The boxes of a cohort's findings, on the images as a network sees them."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from mammokit.cohort.cohort import Cohort
from mammokit.core.runner import run
from mammokit.imaging.frame import Size, within_boxes
from mammokit.imaging.preprocessing import Preprocessing
from mammokit.models.batch import Batch

Boxes = dict[int, NDArray[np.float32]]  # [box, (x, y, width, height)] by row of `Samples.images`


def place_boxes(
    cohort: Cohort, images: pd.DataFrame, preprocessing: Preprocessing, workers: int | None
) -> Boxes:
    drawn = cohort.boxes()
    boxed = images[images["image_id"].isin(list(drawn))]
    scans = cohort.scans(boxed)
    results = run(preprocessing.transform, scans, label="Placing boxes", workers=workers)
    return {
        row: result.value.boxes_from_source(drawn[image])
        for (row, image), result in zip(boxed["image_id"].items(), results, strict=True)
        if result.value
    }


def draw_boxes(boxes: Boxes, batch: Batch, size: Size) -> Tensor:
    rows = np.asarray(batch.rows).tolist()
    masks = np.stack([within_boxes(boxes.get(row, ()), size) for row in rows])
    return torch.from_numpy(masks).to(batch.index.device, torch.float32)

"""Where a model looked: its own attention if it has any, and otherwise Grad-CAM."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mammokit.cohort.samples import Samples
from mammokit.core.errors import MammokitError
from mammokit.imaging.frame import Frame, Pixels, Size
from mammokit.imaging.scans import Scan
from mammokit.inference import runtime
from mammokit.inference.decoding import stream_slices
from mammokit.models.backbones import OURS, Grid
from mammokit.models.batch import as_floats, make_batch
from mammokit.models.model import Model
from mammokit.models.network import HEATMAP


class Heat(NamedTuple):
    """One map of one image, at the size of the frame that the network saw."""

    name: str
    visit: int
    years_before: float
    image: pd.Series
    scan: Scan
    place: int  # of `frame` among the scan's slices
    frame: Frame
    values: Pixels


class _Seen(NamedTuple):
    """A scan's feature map. Each is [channel, row, column]."""

    maps: Tensor  # its slices' maps, merged
    lead: Tensor  # how far the highest slice is above their mean
    leader: Tensor  # and which it is


def check_explainable(model: Model) -> None:
    keeps_maps = getattr(model.members[0].encoder, "KEEPS_MAPS", False)
    if not (keeps_maps or getattr(model.description.architecture, "backbone", None) in OURS):
        raise MammokitError(
            "--explain needs a model that keeps its feature maps, as detector and history do, or "
            f"whose backbone is one of {', '.join(OURS)}."
        )


def find_heat(
    model: Model, exam: Samples, scans: Sequence[Scan], middles: list[Frame], workers: int | None
) -> Iterator[Heat]:
    """Each map of each image. A volume's is on the slice that adds most to the answer."""
    of_members = [_look(model, net, exam, scans, middles, workers) for net in model.members]
    encoder: Any = model.members[0].encoder
    votes = zip(*(own for _, own in of_members), strict=True)
    places = [int(torch.stack(each).sum(dim=0).argmax()) for each in votes]
    frames = [
        next(model.description.preprocessing.frames(scan, [place])) if scan.frames > 1 else middle
        for scan, place, middle in zip(scans, places, middles, strict=True)
    ]
    for name in of_members[0][0]:
        maps = torch.stack([each[name] for each, _ in of_members]).mean(dim=0).cpu().numpy()
        for slot in np.argwhere(exam.present):
            row, (sample, visit) = exam.index[tuple(slot)], slot[:2]
            if not np.isnan(maps[row]).any():
                when = int(visit), float(exam.years_before[sample, visit])
                shown = exam.images.iloc[row], scans[row], places[row], frames[row]
                values = _spread(maps[row], encoder.grid, frames[row].size)
                if name == HEATMAP and not model.description.trained_on.boxes:
                    alone = exam.take(np.array([sample]))
                    values = values.max() * _sensitivity(model, alone, frames[row])
                yield Heat(name, *when, *shown, values)


def _sensitivity(model: Model, sample: Samples, frame: Frame) -> Pixels:
    """How much each pixel's surroundings sway an image's score, from 0 to 1.

    Unless boxes have anchored it, attention may settle a cell or two beside what it looks at.
    """
    total = np.zeros(frame.size, np.float32)
    for network in model.members:
        batch = make_batch(sample, np.arange(1), lambda _: frame.pixels, network.device)
        with torch.enable_grad():
            outputs = network.head(network.encode(batch.images.requires_grad_()), batch)
            score = model.description.task.salience(outputs).sum()
            total += torch.autograd.grad(score, batch.images)[0][0].square().cpu().numpy()
    encoder: Any = model.members[0].encoder
    blurred = np.asarray(cv2.GaussianBlur(total, (0, 0), encoder.grid.stride / 2), np.float32)
    return blurred / (blurred.max() or 1)


def _look(
    model: Model,
    network: Any,
    exam: Samples,
    scans: Sequence[Scan],
    middles: list[Frame],
    workers: int | None,
) -> tuple[dict[str, Tensor], list[Tensor]]:
    """The maps by name, and for each scan what each of its slices adds to the answer."""
    device, encoder = runtime.place(network.eval()), network.encoder
    batch = make_batch(exam, np.arange(len(exam)), lambda row: middles[row].pixels, device)

    def slices(scan: Scan, middle: Tensor) -> Iterator[Tensor]:
        if scan.frames == 1:
            yield middle
            return
        for part in stream_slices([scan], model.description.preprocessing, workers):
            if part.pixels is None:
                raise MammokitError(f"{scan.paths[0]} changed during the run: {part.reason}.")
            yield from as_floats(torch.from_numpy(part.pixels).to(device))

    with torch.no_grad():
        seen = [_see(encoder, each) for each in map(slices, scans, batch.images)]
        maps = torch.stack([each.maps for each in seen])
    with torch.enable_grad():
        features = encoder.summarise(maps.requires_grad_(), batch.images)
        salience = model.description.task.salience(network.head(features, batch))
        (gradient,) = torch.autograd.grad(salience.sum(), maps)
    votes = [
        own.new_zeros(scan.frames).index_add(0, each.leader.flatten(), (own * each.lead).flatten())
        for scan, each, own in zip(scans, seen, gradient, strict=True)
    ]
    with torch.no_grad():
        cam = (gradient.mean(dim=(2, 3), keepdim=True) * maps).sum(dim=1).relu()
        return network.attended(features, batch) or {"grad-cam": cam}, votes


def _see(encoder: Any, slices: Iterator[Tensor]) -> _Seen:
    highest = encoder.maps(next(slices)[None])[0]
    total, leader, count = highest.clone(), torch.zeros_like(highest, dtype=torch.int32), 1
    for pixels in slices:
        maps = encoder.maps(pixels[None])[0]
        leader[maps > highest] = count
        highest, total, count = torch.maximum(highest, maps), total + maps, count + 1
    mean = total / count
    return _Seen(highest if encoder.pooling == "max" else mean, highest - mean, leader)


def _spread(cells: Pixels, grid: Grid, size: Size) -> Pixels:
    to_cells = np.array([[1, 0, -grid.first_centre], [0, 1, -grid.first_centre]]) / grid.stride
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    spread = cv2.warpAffine(cells, to_cells, size[::-1], None, flags, cv2.BORDER_REPLICATE)
    return np.asarray(spread, np.float32)

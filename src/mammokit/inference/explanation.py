"""Where a model looked: its own attention if it has any, and otherwise Grad-CAM."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Samples
from mammokit.cohort.schema import BOX
from mammokit.core.errors import MammokitError
from mammokit.core.hashing import fingerprint
from mammokit.core.progress import progress
from mammokit.core.runner import run
from mammokit.imaging.frame import Frame, Pixels, Size
from mammokit.imaging.overlays import Panel, write_sheet
from mammokit.inference import runtime
from mammokit.models.backbones import OURS, Grid
from mammokit.models.batch import Batch, make_batch
from mammokit.models.model import Model
from mammokit.models.task import Task

COLUMNS = [
    *("exam_id", "picture", "map", "visit", "years_before", "side", "view", "path"),
    *("share", "peak_x", "peak_y", "density_in_box"),
]
_TISSUE = 0.05


class Heat(NamedTuple):
    """One map of one image, at the size of the frame that the network saw."""

    name: str
    visit: int
    years_before: float
    image: pd.Series
    frame: Frame
    values: Pixels


def check_explainable(model: Model) -> None:
    if getattr(model.description.architecture, "backbone", None) not in OURS:
        raise MammokitError(f"--explain needs a model whose backbone is one of {', '.join(OURS)}.")


def write_explanations(
    model: Model, cohort: Cohort, samples: Samples, folder: Path, workers: int | None
) -> pd.DataFrame:
    """A picture for each exam. Returns a row for each map of each image."""
    findings = cohort.tables.get("findings", pd.DataFrame(columns=["image_id", *BOX]))
    boxes, rows = findings.dropna(subset=["image_id", *BOX]).groupby("image_id"), []
    for exam_id, heats in _explain(model, cohort, samples, workers):
        picture = _file_name(exam_id)
        write_sheet(_panels(heats), folder / picture)
        for heat in heats:
            drawn = findings.loc[boxes.groups.get(heat.image["image_id"], []), BOX]
            total = sum(float(each.values.sum()) for each in heats if each.name == heat.name)
            facts = _measure(heat, total, drawn.to_numpy(float))
            rows.append({"exam_id": exam_id, "picture": picture} | facts)
    return pd.DataFrame(rows, columns=COLUMNS)


def _file_name(exam_id: str) -> str:
    """An id may hold anything, and two may differ only in case."""
    plain = "".join(c if c.isascii() and c.isalnum() else "-" for c in exam_id).strip("-")
    return f"{plain[:80]}_{fingerprint(exam_id)[:8]}.png"


def _explain(
    model: Model, cohort: Cohort, samples: Samples, workers: int | None
) -> Iterator[tuple[str, list[Heat]]]:
    exams, load = samples.table.groupby("exam_id").indices, model.description.preprocessing.load
    with progress("Explaining", len(exams)) as advance:
        for exam_id, rows in exams.items():
            exam = samples.take(rows)
            results = run(load, cohort.paths(exam.images), label=None, workers=workers)
            frames = [result.value for result in results if result.value]
            if len(frames) == len(exam.images):
                with runtime.threads(workers):
                    yield exam_id, list(_heats(model, exam, frames))
            advance(1)


def _heats(model: Model, exam: Samples, frames: list[Frame]) -> Iterator[Heat]:
    of_members = []
    for network in model.members:
        device = runtime.place(network.eval())
        batch = make_batch(exam, np.arange(len(exam)), lambda row: frames[row].pixels, device)
        of_members.append(_maps(network, model.description.task, batch))
    encoder: Any = model.members[0].encoder
    for name in of_members[0]:
        maps = torch.stack([each[name] for each in of_members]).mean(dim=0).cpu().numpy()
        for place in np.argwhere(exam.present):
            row, (sample, visit) = exam.index[tuple(place)], place[:2]
            if not np.isnan(maps[row]).any():
                values = _spread(maps[row], encoder.grid, frames[row].size)
                years, image = exam.years_before[sample, visit], exam.images.iloc[row]
                yield Heat(name, int(visit), float(years), image, frames[row], values)


def _maps(network: Any, task: Task, batch: Batch) -> dict[str, Tensor]:
    encoder, pixels = network.encoder, batch.images
    with torch.no_grad():
        maps = torch.cat([encoder.maps(image) for image in pixels.split(1)])
        if own := network.attended(encoder.summarise(maps, pixels), batch):
            return own
    with torch.enable_grad():
        logits = network.head(encoder.summarise(maps.requires_grad_(), pixels), batch)["logits"]
        (gradient,) = torch.autograd.grad(task.salience(logits).sum(), maps)
    weights = gradient.mean(dim=(2, 3), keepdim=True)
    return {"grad-cam": (weights * maps.detach()).sum(dim=1).relu()}


def _spread(cells: Pixels, grid: Grid, size: Size) -> Pixels:
    to_cells = np.array([[1, 0, -grid.first_centre], [0, 1, -grid.first_centre]]) / grid.stride
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    spread = cv2.warpAffine(cells, to_cells, size[::-1], None, flags, cv2.BORDER_REPLICATE)
    return np.asarray(spread, np.float32)


def _panels(heats: list[Heat]) -> list[list[Panel]]:
    """A row for each map and visit. Each map has one scale, so that visits can be compared."""

    def panel(heat: Heat) -> Panel:
        highest = max(each.values.max() for each in heats if each.name == heat.name)
        when = f"{heat.years_before:.1f} years before" if heat.visit else "current"
        caption = f"{heat.image['side']}-{heat.image['view']}, {when}: {heat.name}"
        return Panel(heat.frame, caption, heat.values / (highest or 1))

    hanging = sorted(
        heats, key=lambda h: (h.name, h.visit, h.image["view"], h.image["side"] == "L")
    )
    return [list(map(panel, row)) for _, row in groupby(hanging, lambda h: (h.name, h.visit))]


def _measure(heat: Heat, total: float, boxes: np.ndarray) -> dict[str, Any]:
    values, transform = heat.values, heat.frame.transform
    facts = {"map": heat.name, "visit": heat.visit, "years_before": round(heat.years_before, 2)}
    facts |= dict(heat.image[["side", "view", "path"]]) | {"share": values.sum() / (total or 1)}
    boxed, tissue = np.zeros(values.shape, bool), heat.frame.pixels > _TISSUE
    if (on_breast := values * tissue).any():
        peak = transform.to_source(np.add(np.unravel_index(on_breast.argmax(), values.shape), 0.5))
        facts |= {"peak_x": int(peak[1]), "peak_y": int(peak[0])}
    for x, y, width, height in transform.boxes_from_source(boxes).tolist():
        top, left = max(0, int(y)), max(0, int(x))
        boxed[top : max(0, int(y + height) + 1), left : max(0, int(x + width) + 1)] = True
    if boxed.any() and tissue.any():  # A map that is empty on the breast found nothing in the box.
        facts["density_in_box"] = values[boxed].mean() / (values[tissue].mean() or 1)
    return facts

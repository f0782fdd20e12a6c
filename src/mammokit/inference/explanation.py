"""Pictures of where a model looked, and a table that measures them."""

from collections.abc import Iterator
from itertools import groupby
from os.path import relpath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Samples
from mammokit.core.hashing import fingerprint
from mammokit.core.progress import progress
from mammokit.core.runner import run
from mammokit.imaging.frame import within_boxes
from mammokit.imaging.overlays import Panel, write_on_original, write_sheet
from mammokit.imaging.scans import read_slices
from mammokit.inference import runtime
from mammokit.inference.saliency import Heat, find_heat
from mammokit.models.model import Model
from mammokit.models.network import HEATMAP
from mammokit.stats.arrays import Floats

COLUMNS = [
    *("exam_id", "picture", "map", "visit", "years_before", "side", "view", "path", "frame"),
    *("overlay", "share", "peak_x", "peak_y", "peak_in_box", "density_in_box"),
]
_TISSUE = 0.05


def write_explanations(
    model: Model, cohort: Cohort, samples: Samples, folder: Path, workers: int | None
) -> pd.DataFrame:
    """A picture for each exam. Returns a row for each map of each image."""
    boxes, rows = cohort.boxes(), []
    for exam_id, heats in _explain(model, cohort, samples, workers):
        name = _file_name(exam_id)
        write_sheet(_panels(heats), folder / f"{name}.png")
        for heat in heats:
            total = sum(float(each.values.sum()) for each in heats if each.name == heat.name)
            row = {"exam_id": exam_id, "picture": f"{name}.png"} | _identify(heat, cohort.root)
            if heat.name == HEATMAP:
                row["overlay"] = f"{name}_{row['side']}-{row['view']}.png"
                *_, original = read_slices(heat.scan, [heat.place])
                write_on_original(original, heat.frame, heat.values, folder / row["overlay"])
            drawn = boxes.get(heat.image["image_id"], np.empty((0, 4)))
            rows.append(row | _measure(heat, total, drawn))
    whole_numbers = dict.fromkeys(("frame", "peak_x", "peak_y"), "Int64")
    return pd.DataFrame(rows, columns=COLUMNS).astype(whole_numbers | {"peak_in_box": "boolean"})


def _file_name(exam_id: str) -> str:
    """An id may hold anything, and two may differ only in case."""
    plain = "".join(c if c.isascii() and c.isalnum() else "-" for c in exam_id).strip("-")
    return f"{plain[:80]}_{fingerprint(exam_id)[:8]}"


def _explain(
    model: Model, cohort: Cohort, samples: Samples, workers: int | None
) -> Iterator[tuple[str, list[Heat]]]:
    exams, load = samples.table.groupby("exam_id").indices, model.description.preprocessing.middle
    with progress("Explaining", len(exams)) as advance:
        for exam_id, rows in exams.items():
            exam = samples.take(rows)
            scans = cohort.scans(exam.images)
            results = run(load, scans, label=None, workers=workers)
            middles = [result.value for result in results if result.value]
            if len(middles) == len(scans):
                with runtime.threads(workers):
                    yield exam_id, list(find_heat(model, exam, scans, middles, workers))
            advance(1)


def _panels(heats: list[Heat]) -> list[list[Panel]]:
    """A row for each map and visit. Each map has one scale, so that visits can be compared."""

    def panel(heat: Heat) -> Panel:
        highest = max(each.values.max() for each in heats if each.name == heat.name)
        when = f"{heat.years_before:.1f} years before" if heat.visit else "current"
        if heat.scan.frames > 1:
            when += f", slice {heat.place + 1} of {heat.scan.frames}"
        caption = f"{heat.image['side']}-{heat.image['view']}, {when}: {heat.name}"
        # A heatmap is in units of the score, so a healthy exam's stays faint.
        full = 1 if heat.name == HEATMAP else highest or 1
        return Panel(heat.frame, caption, heat.values / full)

    hanging = sorted(
        heats, key=lambda h: (h.name, h.visit, h.image["view"], h.image["side"] == "L")
    )
    return [list(map(panel, row)) for _, row in groupby(hanging, lambda h: (h.name, h.visit))]


def _identify(heat: Heat, root: Path) -> dict[str, Any]:
    facts = {"map": heat.name, "visit": heat.visit, "years_before": round(heat.years_before, 2)}
    facts |= dict(heat.image[["side", "view", "path"]])
    if len(heat.scan.paths) > 1:
        facts["path"] = Path(relpath(heat.scan.paths[heat.place], root)).as_posix()
    elif heat.scan.frames > 1:
        facts["frame"] = heat.frame.number + 1
    return facts


def _measure(heat: Heat, total: float, boxes: Floats) -> dict[str, Any]:
    values, transform = heat.values, heat.frame.transform
    facts, tissue = {"share": values.sum() / (total or 1)}, heat.frame.pixels > _TISSUE
    if len(boxes):
        facts["peak_in_box"] = False
    if (on_breast := values * tissue).any():
        peak = np.add(np.unravel_index(on_breast.argmax(), values.shape), 0.5)
        y, x = transform.to_source(peak)
        facts |= {"peak_x": int(x), "peak_y": int(y)}
        if len(boxes):
            within = np.subtract((x, y), boxes[:, :2])
            facts["peak_in_box"] = ((within >= 0) & (within < boxes[:, 2:])).all(axis=1).any()
    boxed = within_boxes(transform.boxes_from_source(boxes), heat.frame.size)
    if boxed.any() and tissue.any():  # A map that is empty on the breast found nothing in the box.
        facts["density_in_box"] = values[boxed].mean() / (values[tissue].mean() or 1)
    return facts

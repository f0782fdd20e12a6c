"""The worst misses and false alarms, for a radiologist to look at. These files name exams."""

import numpy as np
import pandas as pd

from mammokit.audit import report
from mammokit.audit.detection.readings import DetectionReadings
from mammokit.audit.sample import Sample
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.schema import BOX
from mammokit.core.runner import run

MISSED, FALSE_ALARM = "missed cancer", "false alarm"
_KINDS = {"ffdm": 0, "synthetic": 1, "film": 2, "tomosynthesis": 3}
_HANGING = {"RCC": 0, "LCC": 1, "RMLO": 2, "LMLO": 3}


def worst(
    sample: Sample, truth: pd.DataFrame, models: dict[str, DetectionReadings]
) -> pd.DataFrame:
    """The lowest-scored cancers and highest-scored others, if on a threshold's wrong side."""
    sources, rows = sample.sources, truth.index
    names = {
        "patient_id": sources.patients if sources.has_patients else None,
        "exam": sources.exams,
    }
    known = pd.DataFrame({name: ids[rows] for name, ids in names.items() if ids is not None}, rows)
    if sources.cohort is not None:
        known["exam_id"] = sources.cohort.text("exam_id")
    if sample.settings.per == "breast":
        known["side"] = sources.table.text("side")
    ids = list(known)
    known = known.assign(row=rows.astype(int)).join(truth.drop(columns="cancer"))
    parts = []
    for model, each in models.items():
        for kind, is_cancer in ((MISSED, True), (FALSE_ALARM, False)):
            wrong = each.positive == is_cancer
            if each.flagged is not None:
                wrong &= each.flagged != is_cancer
            scores = pd.Series(each.score, rows)[wrong]
            furthest = scores.nsmallest if is_cancer else scores.nlargest
            picked = furthest(sample.settings.review, keep="all")
            cases = pd.DataFrame({"model": model, "error": kind, "score": picked}).join(known)
            # Ties go by id, not by the order of the rows.
            cases = cases.sort_values(["score", *ids], ascending=[is_cancer] + [True] * len(ids))
            parts.append(cases.head(sample.settings.review))
    return pd.concat([each for each in parts if len(each)] or parts[:1], ignore_index=True)


def page(cases: pd.DataFrame, cohort: Cohort | None, workers: int | None) -> str | None:
    """None where there are no pictures to show."""
    if cohort is None or "exam_id" not in cases or not cohort.root.is_dir():
        return None
    images = cohort.images
    images = images[images["selected"] & images["exam_id"].isin(cases["exam_id"])]
    if images.empty:
        return None
    from mammokit.imaging.thumbnails import thumbnail

    findings = cohort.tables.get("findings", pd.DataFrame())
    boxes = findings.reindex(columns=["image_id", "slice", *BOX]).dropna(subset=BOX)
    boxes = boxes[boxes["image_id"].isin(images["image_id"])]
    marked = boxes.groupby("image_id")["slice"].first().dropna().to_dict()
    shown = _one_for_each_view(images, marked)
    items = [
        (path, boxes.loc[boxes["image_id"] == image, BOX].to_numpy(float), marked.get(image))
        for path, image in zip(cohort.paths(shown), shown["image_id"], strict=True)
    ]
    drawn = list(
        run(thumbnail, items, label="Drawing exams to review", workers=workers, batch_size=1)
    )
    shown = shown.assign(
        picture=[each.value for each in drawn], problem=[each.reason for each in drawn]
    )
    pictures = {exam: rows.to_dict("records") for exam, rows in shown.groupby("exam_id")}
    return report.render(
        "mammokit.audit",
        "review.html",
        cases=cases.to_dict("records"),
        pictures=pictures,
        phantom=cohort.is_phantom,
    )


def _one_for_each_view(images: pd.DataFrame, marked: dict[str, int]) -> pd.DataFrame:
    """A 2D image if there is one. Of a volume, the slice that is `marked`, or else the middle."""
    middle = images.groupby("image_id")["path"].transform("size") // 2
    wanted = images["image_id"].map(marked).astype(float).fillna(middle)
    order = images.assign(
        place=(images["side"] + images["view"]).map(_HANGING),
        preference=images["kind"].map(_KINDS),
        distance=np.abs(images.get("slice", wanted) - wanted).fillna(0),
    )
    order = order.sort_values(["place", "preference", "distance"])
    return order.drop_duplicates(["exam_id", "side", "view"])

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
_KINDS = ("ffdm", "synthetic", "film", "tomosynthesis")
_HANGING = ("RCC", "LCC", "RMLO", "LMLO")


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
    known = known.assign(row=rows.astype(int)).join(truth.drop(columns="cancer"))
    parts = []
    for model, each in models.items():
        for kind, is_cancer in ((MISSED, True), (FALSE_ALARM, False)):
            wrong = each.positive == is_cancer
            if each.flagged is not None:
                wrong &= each.flagged != is_cancer
            scores = pd.Series(each.score, rows)[wrong]
            picked = (
                scores.nsmallest(sample.settings.review)
                if is_cancer
                else scores.nlargest(sample.settings.review)
            )
            about = pd.DataFrame({"model": model, "error": kind, "score": picked})
            parts.append(about.join(known))
    return pd.concat(parts, ignore_index=True)


def page(cases: pd.DataFrame, cohort: Cohort | None, workers: int | None) -> str | None:
    """None where there are no pictures to show."""
    if cohort is None or "exam_id" not in cases or not cohort.root.is_dir():
        return None
    images = cohort.images
    images = images[images["selected"] & images["exam_id"].isin(cases["exam_id"])]
    if images.empty:
        return None
    from mammokit.imaging.thumbnails import thumbnail

    shown = _one_for_each_view(images)
    findings = cohort.tables.get("findings", pd.DataFrame(columns=["image_id", *BOX])).dropna(
        subset=BOX
    )
    items = [
        (path, findings.loc[findings["image_id"].isin([image]), BOX].to_numpy(float))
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


def _one_for_each_view(images: pd.DataFrame) -> pd.DataFrame:
    """A 2D image if there is one, else the middle slice of a volume."""
    middle = images.groupby("image_id")["path"].transform("size") // 2
    order = images.assign(
        place=(images["side"] + images["view"]).map(_HANGING.index),
        preference=images["kind"].map(_KINDS.index),
        off_centre=np.abs(images.get("slice", middle) - middle).fillna(0),
    )
    return order.sort_values(["place", "preference", "off_centre"]).drop_duplicates(
        ["exam_id", "place"]
    )

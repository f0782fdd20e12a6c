"""The predictions table: one row per exam, scored or with a reason."""

import pandas as pd

from mammokit.cohort.archive import unreadable_images
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Inputs, why_unusable
from mammokit.core.errors import MammokitError
from mammokit.inference.images import (
    PHANTOM_MODEL,
    FeatureSource,
    Loaded,
    choose_precision,
    hash_images,
)
from mammokit.inference.outputs import run_head
from mammokit.models.model import Model


def predict(model: Model, cohort: Cohort, precision: str, workers: int | None) -> pd.DataFrame:
    description = model.description
    precision = choose_precision(model, cohort, precision, workers)
    loaded = FeatureSource(model, workers, precision).load(cohort, description.inputs)
    refuse_real_images(loaded, cohort)
    samples = loaded.samples

    table = cohort.exams[["patient_id", "exam_id"]].set_index("exam_id", drop=False)
    table["reason"] = samples.reasons
    table["seen_in_training"] = table["patient_id"].isin(seen_women(model, cohort, workers))
    outputs = run_head(model.network, loaded, drop=["features"])
    answers = description.task.columns(outputs, samples, not description.needs_adaptation)
    table = table.join(answers)
    table["n_images"] = samples.images["exam_id"].value_counts().reindex(table.index, fill_value=0)
    table["skipped"] = _skipped(cohort.images, loaded.unusable)
    table = pd.concat([table, _strays(cohort.images)], ignore_index=True)
    return table.astype({"reason": "string", "skipped": "string"})


def refuse_real_images(loaded: Loaded, cohort: Cohort) -> None:
    if not len(loaded.samples) and PHANTOM_MODEL in loaded.unusable.values():
        raise MammokitError(
            f"This model was trained on phantoms, so it has no answer for the real images of "
            f"{cohort.name}. Use density-base, or a model trained on real images."
        )


def seen_women(model: Model, cohort: Cohort, workers: int | None) -> set[str]:
    """Women with any image, used here or not, that trained, adapted or calibrated the model."""
    # Volumes are large, and only worth hashing for a model that has seen some.
    kinds = {*Inputs().kinds, *model.description.trained_on.kinds}
    images = cohort.images[cohort.images["patient_id"].notna() & cohort.images["kind"].isin(kinds)]
    hashes, _ = hash_images(cohort, images, workers)
    used = set(model.description.trained_on.image_hashes)
    seen = images["image_id"].isin([image for image, each in hashes.items() if each in used])
    return set(images.loc[seen, "patient_id"])


def _skipped(images: pd.DataFrame, unusable: dict[str, str]) -> pd.Series:
    """Each exam's images that could not be used, with their reasons."""
    notes = (images["path"] + ": " + why_unusable(images, unusable)).dropna()
    return notes.groupby(images["exam_id"]).agg("; ".join)


def _strays(images: pd.DataFrame) -> pd.DataFrame:
    """A row for each file that may be an image, but is too damaged to name its exam."""
    strays = unreadable_images(images)
    return pd.DataFrame(
        {
            "reason": strays["reason"],
            "seen_in_training": False,
            "n_images": 0,
            "skipped": strays["path"] + ": " + strays["reason"],
        }
    )

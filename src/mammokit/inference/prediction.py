"""The predictions table: one row per exam, scored or with a reason."""

from functools import partial

import pandas as pd

from mammokit.cohort.archive import unreadable_images
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Inputs, why_unusable
from mammokit.core.errors import MammokitError
from mammokit.inference import runtime
from mammokit.inference.images import PHANTOM_MODEL, Loaded, for_each_member, hash_images
from mammokit.inference.outputs import run_head
from mammokit.models.model import Model
from mammokit.models.network import concatenate

# The most that bfloat16 may move an answer on the trial exams, if it is to be used unasked.
AGREEMENT = 0.003
_TRIAL_WOMEN = 8


def predict(model: Model, cohort: Cohort, precision: str, workers: int | None) -> pd.DataFrame:
    precision = choose_precision(model, cohort, precision, workers)
    answers, loaded = answer(model, cohort, precision, workers)
    refuse_real_images(loaded, cohort)
    samples = loaded.samples

    table = cohort.exams[["patient_id", "exam_id"]].set_index("exam_id", drop=False)
    table["reason"] = samples.reasons.astype("string")
    if "reason" in answers:
        table["reason"] = table["reason"].fillna(answers.pop("reason").astype("string"))
    table["seen_in_training"] = table["patient_id"].isin(seen_women(model, cohort, workers))
    table = table.join(answers)
    table["n_images"] = samples.images["exam_id"].value_counts().reindex(table.index, fill_value=0)
    table["skipped"] = _skipped(cohort.images, loaded.unusable)
    table = pd.concat([table, _strays(cohort.images)], ignore_index=True)
    return table.astype({"reason": "string", "skipped": "string"})


def answer(
    model: Model, cohort: Cohort, precision: str, workers: int | None
) -> tuple[pd.DataFrame, Loaded]:
    """The task's columns by exam id, and what they were made from."""
    description = model.description
    loaded = for_each_member(
        model, lambda source: source.load(cohort, description.inputs), workers, precision
    )
    outputs = concatenate(list(map(partial(run_head, drop=["features"]), model.members, loaded)))
    samples = pd.concat([each.samples.table for each in loaded], ignore_index=True)
    return description.task.columns(outputs, samples, description.trusted_calibration), loaded[0]


def choose_precision(model: Model, cohort: Cohort, precision: str, workers: int | None) -> str:
    """`auto` is bfloat16 only where the hardware has it and a trial shows that it agrees."""
    runtime.check_precision(precision)
    if precision != "auto":
        return precision
    women = cohort.images.loc[cohort.images["selected"], "patient_id"].unique()
    is_tiled = runtime.is_tiled(model.members[0], model.description.preprocessing.size)
    if len(women) < 8 * _TRIAL_WOMEN or is_tiled or not runtime.has_bfloat16(runtime.best_device()):
        return "float32"
    trial = cohort.of_women(women[:: len(women) // _TRIAL_WOMEN])
    exact, fast = (
        answer(model, trial, each, workers)[0].select_dtypes("number")
        for each in ("float32", "bfloat16")
    )
    agrees = len(exact) and model.description.task.difference(exact, fast) <= AGREEMENT
    return "bfloat16" if agrees else "float32"


def refuse_real_images(loaded: Loaded, cohort: Cohort) -> None:
    if not len(loaded.samples) and PHANTOM_MODEL in loaded.unusable.values():
        raise MammokitError(
            f"This model was trained on phantoms, so it has no answer for the real images of "
            f"{cohort.name}. Use a model trained on real images, such as density-base or Mirai."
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

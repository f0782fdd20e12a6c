"""The predictions table: one row per exam, scored or with a reason."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from mammokit.cohort.archive import unreadable_images
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Inputs, why_unusable
from mammokit.core.errors import MammokitError
from mammokit.core.table_output import write_table
from mammokit.inference import runtime, visits
from mammokit.inference.explanation import write_explanations
from mammokit.inference.features import PHANTOM_MODEL, for_each_member
from mammokit.inference.images import Loaded, hash_images
from mammokit.inference.outputs import run_head
from mammokit.inference.parts import SavedRows, journal_of, manageable_parts, unstored_bytes
from mammokit.inference.precision import could_be_faster
from mammokit.inference.saliency import check_explainable
from mammokit.models.model import Model
from mammokit.models.network import concatenate

# The most that bfloat16 may move an answer on the trial exams, if it is to be used unasked.
AGREEMENT = 0.003
_TRIAL_WOMEN = 8


def predict(
    model: Model, cohort: Cohort, precision: str, workers: int | None, pictures: Path | None = None
) -> pd.DataFrame:
    model.description.task.check_answers()
    model = model.for_known_kinds()
    if pictures:
        check_explainable(model)
    precision = choose_precision(model, cohort, precision, workers)
    parts, maps, drivers = [], [], []
    is_history = model.description.architecture.takes_any_history
    journal = journal_of(model, precision) if unstored_bytes(model) and not pictures else None
    for part in manageable_parts(model, cohort):
        saved = SavedRows(journal, model, part, workers) if journal else None
        if saved and (rows := saved.get()) is not None:
            parts.append(rows)
            continue
        answers, loaded = answer(model, part, precision, workers)
        if is_history and model.description.inputs.priors:
            answers = answers.join(visits.trend(loaded[0].samples, answers))
        parts.append(_rows(part, answers, loaded[0]))
        if saved:
            saved.put(parts[-1], loaded[0])
        if pictures:
            maps.append(write_explanations(model, part, loaded[0].samples, pictures, workers))
        if pictures and is_history:
            fewer, left_out = visits.without_each_breast(loaded[0].samples)
            without = _columns(model, [replace(each, samples=fewer) for each in loaded], precision)
            drivers.append(visits.drivers(left_out, without, answers))
        del loaded
    if pictures:
        write_table(pd.concat(maps), pictures / "maps.csv")
    if pictures and drivers:
        write_table(pd.concat(drivers), pictures / "drivers.csv")
    table = pd.concat(parts).reindex(cohort.exams["exam_id"])
    if table["reason"].notna().all() and table["reason"].str.contains(PHANTOM_MODEL).any():
        raise real_images_refused(cohort)
    is_seen = table["patient_id"].isin(seen_women(model, cohort, workers))
    table.insert(table.columns.get_loc("reason") + 1, "seen_in_training", is_seen)
    table = pd.concat([table, _strays(cohort.images)], ignore_index=True)
    return table.astype({"reason": "string", "skipped": "string"})


def _rows(cohort: Cohort, answers: pd.DataFrame, loaded: Loaded) -> pd.DataFrame:
    samples = loaded.samples
    table = cohort.exams[["patient_id", "exam_id"]].set_index("exam_id", drop=False)
    table["reason"] = samples.reasons.astype("string")
    if "reason" in answers:
        table["reason"] = table["reason"].fillna(answers.pop("reason").astype("string"))
    table = table.join(answers)
    used = pd.Series(samples.present.sum(axis=(1, 2, 3))).groupby(samples.table["exam_id"]).sum()
    table["n_images"] = used.reindex(table.index, fill_value=0)
    table["skipped"] = _skipped(cohort.images, loaded.unusable)
    return table


def answer(
    model: Model, cohort: Cohort, precision: str, workers: int | None, *, keep: bool = True
) -> tuple[pd.DataFrame, list[Loaded]]:
    """The task's columns by exam id, and what each member made them from."""
    loaded = for_each_member(
        model,
        lambda source: source.load(cohort, model.description.inputs),
        workers,
        precision,
        keep=keep and not unstored_bytes(model),
    )
    return _columns(model, loaded, precision), loaded


def _columns(model: Model, loaded: list[Loaded], precision: str) -> pd.DataFrame:
    # A cluster's workers may have bfloat16 where this machine, which runs the head, has not.
    mixed = precision == "bfloat16" and runtime.has_bfloat16(runtime.best_device())
    head = partial(run_head, drop=["features"], mixed=mixed)
    outputs = concatenate(list(map(head, model.members, loaded)))
    samples = pd.concat([each.samples.table for each in loaded], ignore_index=True)
    return model.description.task.columns(outputs, samples, model.description.trusted_calibration)


def choose_precision(model: Model, cohort: Cohort, precision: str, workers: int | None) -> str:
    """`auto` is bfloat16 only if the model learned from that, or a trial shows that it agrees."""
    if not could_be_faster(precision):
        return precision.replace("auto", "float32")
    if model.description.precision == "bfloat16":
        return "bfloat16"
    women = cohort.images.loc[cohort.images["selected"], "patient_id"].unique()
    if len(women) < 8 * _TRIAL_WOMEN:
        return "float32"
    trial = cohort.of_women(women[:: len(women) // _TRIAL_WOMEN])
    exact, fast = (
        answer(model, trial, each, workers)[0].select_dtypes("number")
        for each in ("float32", "bfloat16")
    )
    agrees = len(exact) and model.description.task.difference(exact, fast) <= AGREEMENT
    return "bfloat16" if agrees else "float32"


def real_images_refused(cohort: Cohort) -> MammokitError:
    return MammokitError(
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

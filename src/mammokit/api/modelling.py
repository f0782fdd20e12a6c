"""Training, adapting and predicting. These need `mammokit[models]`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mammokit.core.errors import MammokitError, require_models
from mammokit.core.progress import log

if TYPE_CHECKING:
    import pandas as pd

    from mammokit.cohort.cohort import Cohort
    from mammokit.models.model import Model


def train(
    recipe: str | Path,
    cohort: str | Path | Cohort,
    *,
    out: str | Path,
    settings: Mapping[str, Any] | None = None,
    log_to: str | Path | None = None,
    workers: int | None = None,
    devices: int = 1,
    nodes: int = 1,
    force: bool = False,
) -> Model:
    """Train a built-in recipe or a YAML file on the cohort's `train` split.

    `log_to` is a table's file, or a folder for TensorBoard, to follow the epochs as they end.
    With several `devices` on each of `nodes` machines, the calling script runs once for each.
    """
    from mammokit.core.runner import count_workers

    workers = max(1, count_workers(workers) // max(1, devices))
    _get_ready(workers)
    from mammokit.cohort.cohort import open_cohort
    from mammokit.core.output import output_folder
    from mammokit.core.table_output import write_table
    from mammokit.training.logs import TrainingLog
    from mammokit.training.recipe import load_recipe
    from mammokit.training.team import assemble
    from mammokit.training.train import train_model

    if log_to and Path(log_to).resolve().is_relative_to(Path(out).resolve()):
        raise MammokitError(f"Put --log outside {out}, which is only written when training ends.")
    plan, opened = load_recipe(recipe, settings), open_cohort(cohort)
    with assemble(devices, nodes) as team:
        if team.rank:
            return train_model(plan, opened, workers)
        with output_folder(Path(out), "model", force=force) as folder:
            with closing(TrainingLog(Path(log_to) if log_to else None, force=force)) as history:
                model = train_model(plan, opened, workers, history)
            write_table(history.table, folder / "training.csv")
            model.save(folder)
    return model


def adapt(
    model: str | Path | Model,
    cohort: str | Path | Cohort,
    *,
    out: str | Path,
    method: str = "auto",
    max_images: int | None = None,
    kinds: Sequence[str] = (),
    weight: str | None = None,
    incidence: float | None = None,
    seed: int = 0,
    workers: int | None = None,
    force: bool = False,
) -> Model:
    """Fit a model to a site, on the labelled women of its `train` split.

    For risk from a case-control cohort, give its exams' `weight` column or its population's yearly
    `incidence`.
    """
    _get_ready(workers)
    from mammokit.cohort.cohort import open_cohort
    from mammokit.core.output import output_folder
    from mammokit.models.model import load_model
    from mammokit.training.adaptation import adapt_model

    with output_folder(Path(out), "model", force=force) as folder:
        loaded = load_model(model).for_kinds(kinds)
        loaded = loaded.described(task=loaded.description.task.for_sample(weight, incidence))
        adapted = adapt_model(loaded, open_cohort(cohort), method, max_images, seed, workers)
        adapted.save(folder)
    return adapted


def predict(
    model: str | Path | Model,
    source: str | Path | Cohort,
    *,
    out: str | Path | None = None,
    split: str | None = None,
    kinds: Sequence[str] = (),
    precision: str = "auto",
    explain: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | Path | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """One row per exam of a cohort or a folder of DICOM files, also written to `out` if given.

    `explain` is a folder for pictures of where the model looked.
    """
    _get_ready(workers, scheduler)
    from mammokit.core.output import output_folder
    from mammokit.core.table_output import output_table

    pictures = (
        output_folder(Path(explain), "explanation", force=force) if explain else nullcontext()
    )
    with (
        output_table(out, force=force) as write,
        pictures as folder,
        _opened(source, split, workers, scheduler) as cohort,
    ):
        from mammokit.inference import prediction
        from mammokit.models.model import load_model

        loaded = load_model(model).for_kinds(kinds)
        table = write(prediction.predict(loaded, cohort, precision, workers, folder))
    if loaded.description.needs_adaptation:
        log.warning(
            "%s:\n  mammokit adapt %s COHORT --out my-model",
            loaded.description.task.UNADAPTED,
            model if isinstance(model, str | Path) else "MODEL",
        )
    return table


def embed(
    encoder: str | Path | Model,
    cohort: str | Path | Cohort,
    *,
    out: str | Path | None = None,
    split: str | None = None,
    kinds: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    precision: str = "auto",
    workers: int | None = None,
    scheduler: str | Path | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """Store the features that a timm backbone, a recipe or a model gives for each image.

    Returns a row for each, with a `reason` if it failed. With `out`, the rows hold the features.
    """
    _get_ready(workers, scheduler)
    from mammokit.core.table_output import output_table
    from mammokit.inference import embedding
    from mammokit.training.encoders import open_encoder

    with (
        output_table(out, force=force) as write,
        _opened(cohort, split, workers, scheduler) as opened,
    ):
        model, precision = open_encoder(encoder, settings or {}, opened, kinds, precision, workers)
        return write(embedding.embed(model, opened, precision, workers, with_features=bool(out)))


def register(
    model: str | Path | Model,
    prior: str | Path,
    current: str | Path,
    *,
    out: str | Path,
    force: bool = False,
) -> dict[str, float]:
    """Write the aligned prior and the difference. Returns how well the two agree."""
    require_models()
    from mammokit.core.output import output_folder
    from mammokit.inference import registering
    from mammokit.models.model import load_model

    with output_folder(Path(out), "registration", force=force) as folder:
        return registering.register(load_model(model), Path(prior), Path(current), folder)


def import_mirai(
    folder: str | Path,
    *,
    out: str | Path,
    allow_unknown: bool = False,
    check: str | Path | None = None,
    workers: int | None = None,
    force: bool = False,
) -> Model:
    """Make a model of Mirai's released files, without running them.

    `check` is the folder of Mirai's demo exam. The model is written only if its risks for that exam
    are the published ones.
    """
    require_models()
    from mammokit.core.output import output_folder
    from mammokit.training.mirai.demo_exam import check_demo_exam
    from mammokit.training.mirai.release import read_release

    with output_folder(Path(out), "model", force=force) as staging:
        model = read_release(Path(folder), allow_unknown)
        if check:
            check_demo_exam(model, Path(check), workers)
        model.save(staging)
    return model


def _get_ready(workers: int | None, scheduler: str | Path | None = None) -> None:
    from mammokit.core.runner import warm_up

    require_models()
    if scheduler is None:
        warm_up("mammokit.imaging.preprocessing", workers)


@contextmanager
def _opened(
    source: str | Path | Cohort,
    split: str | None,
    workers: int | None,
    scheduler: str | Path | None,
) -> Iterator[Cohort]:
    """A cohort, or a folder of DICOM files as one, while the cluster is at work on it."""
    from mammokit.cohort.archive import has_dicom
    from mammokit.cohort.assembly import index_archive
    from mammokit.cohort.cohort import Cohort, is_cohort, open_cohort
    from mammokit.core.cache import cache_folder
    from mammokit.core.pools import cluster

    if isinstance(source, Cohort) or is_cohort(Path(source)):
        cohort = open_cohort(source)
        with cluster(scheduler, cohort.root, cache_folder()):
            yield cohort.of_split(split) if split else cohort
        return
    if split:
        raise MammokitError(f"--split needs a cohort, and {source} is not one.")
    with cluster(scheduler, Path(source), cache_folder()):
        cohort = index_archive(Path(source), None, workers)
        if not has_dicom(cohort.images):
            raise MammokitError(
                f"{source} holds no DICOM images. For PNG or JPEG files, list them in a manifest "
                "and run `mammokit import manifest`."
            )
        yield cohort

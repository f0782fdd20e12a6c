"""Training, adapting and predicting. These need `mammokit[models]`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
    workers: int | None = None,
    force: bool = False,
) -> Model:
    """Train a built-in recipe or a YAML file on the cohort's `train` split."""
    _get_ready(workers)
    from mammokit.cohort.cohort import open_cohort
    from mammokit.core.output import output_folder
    from mammokit.training.recipe import load_recipe
    from mammokit.training.train import train_model

    with output_folder(Path(out), "model", force=force) as folder:
        model = train_model(load_recipe(recipe, settings), open_cohort(cohort), workers)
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
    seed: int = 0,
    workers: int | None = None,
    force: bool = False,
) -> Model:
    """Fit a model to a site, on the labelled women of its `train` split."""
    _get_ready(workers)
    from mammokit.cohort.cohort import open_cohort
    from mammokit.core.output import output_folder
    from mammokit.models.model import load_model
    from mammokit.training.adaptation import adapt_model

    with output_folder(Path(out), "model", force=force) as folder:
        adapted = adapt_model(
            load_model(model).for_kinds(kinds),
            open_cohort(cohort),
            method,
            max_images,
            seed,
            workers,
        )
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
    workers: int | None = None,
    force: bool = False,
) -> pd.DataFrame:
    """One row per exam of a cohort or a folder of DICOM files, also written to `out` if given."""
    _get_ready(workers)
    from mammokit.core.table_output import output_table

    with output_table(out, force=force) as write:
        cohort = _cohort_or_archive(source, split, workers)
        from mammokit.inference import prediction
        from mammokit.models.model import load_model

        loaded = load_model(model).for_kinds(kinds)
        table = write(prediction.predict(loaded, cohort, precision, workers))
    if loaded.description.needs_adaptation:
        log.warning(
            "This model gives density_score only, since readers' thresholds differ between sites. "
            "For categories and probabilities, adapt it to your own labelled exams:\n"
            "  mammokit adapt %s COHORT --out my-density",
            model if isinstance(model, str | Path) else "MODEL",
        )
    return table


def _get_ready(workers: int | None) -> None:
    from mammokit.core.runner import warm_up

    require_models()
    warm_up("mammokit.imaging.preprocessing", workers)


def _cohort_or_archive(
    source: str | Path | Cohort, split: str | None, workers: int | None
) -> Cohort:
    from mammokit.cohort.archive import has_dicom
    from mammokit.cohort.assembly import index_archive
    from mammokit.cohort.cohort import Cohort, is_cohort, open_cohort

    if isinstance(source, Cohort) or is_cohort(Path(source)):
        cohort = open_cohort(source)
        return cohort.of_split(split) if split else cohort
    if split:
        raise MammokitError(f"--split needs a cohort, and {source} is not one.")
    cohort = index_archive(Path(source), None, workers)
    if not has_dicom(cohort.images):
        raise MammokitError(
            f"{source} holds no DICOM images. For PNG or JPEG files, list them in a manifest "
            "and run `mammokit import manifest`."
        )
    return cohort

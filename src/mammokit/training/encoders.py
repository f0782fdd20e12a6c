"""The frozen encoder that a name stands for."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import KINDS
from mammokit.core.errors import MammokitError
from mammokit.inference.precision import for_features
from mammokit.inference.prediction import choose_precision
from mammokit.models.model import Model, is_model, load_model
from mammokit.training.recipe import Recipe, load_recipe, recipe_names
from mammokit.training.starting import seeded, untrained


def open_encoder(
    source: str | Path | Model,
    settings: Mapping[str, Any],
    cohort: Cohort,
    kinds: Sequence[str],
    precision: str,
    workers: int | None,
) -> tuple[Model, str]:
    """A model's; a recipe's; or a timm backbone as `dbt-risk` uses it, on any kind of image.

    With it comes the precision. `auto` is that of `predict` or `train`, which will read the store.
    """
    name = "" if isinstance(source, Model) else str(source)
    is_recipe = name in recipe_names() or name.endswith((".yaml", ".yml"))
    if isinstance(source, Model) or is_model(source) or (Path(source).is_dir() and not is_recipe):
        if settings:
            raise MammokitError("--set is for a recipe or a timm name. A model's encoder is fixed.")
        model = load_model(source).for_kinds(kinds).for_known_kinds()
        model.description.task.check_answers()
        return model, choose_precision(model, cohort, precision, workers)
    if is_recipe:
        recipe = load_recipe(source, settings)
    else:
        own = {"backbone": name, "kinds": KINDS}
        recipe = load_recipe("dbt-risk", own | dict(settings))
    is_frozen = getattr(recipe.architecture, "frozen", False)
    if not is_frozen or any(isinstance(each, Recipe) for each in recipe.parents.values()):
        raise MammokitError(
            f"{source} trains its encoder first. Train it, and then give the model's folder."
        )
    with seeded(recipe):
        parents = {key: load_model(str(each)) for key, each in recipe.parents.items()}
        model = untrained(recipe, parents, cohort).for_kinds(kinds)
    asked = recipe.training.precision if precision == "auto" else precision
    return model, for_features(model, cohort, asked, workers)

"""Step 1's four variants, then step 2's scenarios from the best of them."""

from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field

from mammokit.audit.report import Audit
from mammokit.audit.settings import Uncertainty
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.current_visits import IS_CURRENT, current_visits
from mammokit.core.errors import MammokitError, unknown
from mammokit.core.settings import OneOrMore
from mammokit.studies.bench import Bench, split_settings
from mammokit.studies.longimam.published import STEP_1, STEP_2
from mammokit.studies.longimam.results import Step, summarise
from mammokit.studies.request import Request
from mammokit.training.recipe import Recipe, as_presets, load_recipe


class StudySettings(Uncertainty):
    scenarios: OneOrMore[str] = Field(tuple(STEP_2), min_length=1)
    variants: OneOrMore[str] = Field(tuple(STEP_1), min_length=1)  # of step 1
    explained: int = Field(24, ge=0)  # test cancers to draw Grad-CAM for


def prepare(request: Request, folder: Path) -> Bench:
    request.takes_only("longimam")
    settings, overrides = split_settings(StudySettings, request.settings, request.workers)
    for what, names, known in (
        ("variant", settings.variants, STEP_1),
        ("scenario", settings.scenarios, STEP_2),
    ):
        if wrong := [name for name in names if name not in known]:
            raise unknown(what, wrong[0], known)
    presets = as_presets(overrides.pop("preset", None))
    recipes = {
        name: load_recipe("longimam", overrides | {"preset": [*presets, name]})
        for name in settings.scenarios
    }
    fullest, visits = _fullest(recipes)
    stage = recipes[fullest].parents.get("start_from")
    if not isinstance(stage, Recipe) or visits is None:
        raise MammokitError(
            "The study trains its own step 1, on the paper's cases and controls. "
            "To give that a backbone, --set start_from.encoder_from=MODEL."
        )
    if (most := max(recipe.inputs.priors for recipe in recipes.values())) >= visits:
        raise MammokitError(f"{most} priors need fewest_visits={most + 1}. Or set fewer scenarios.")

    bench = Bench(request.cohort, folder, request.workers)
    bench.settle_split(0.1, 0.1, settings.seed)
    _add_step_1(bench, stage, settings.variants)
    for name, recipe in recipes.items():
        bench.add(name, recipe, start_from=settings.variants)
    return bench


def _fullest(recipes: dict[str, Recipe]) -> tuple[str, Any]:
    """The scenario with the most images, and the visits that its women need."""
    name = max(recipes, key=lambda name: recipes[name].inputs.most_images)
    return name, recipes[name].task.model_dump()["fewest_visits"]


def run(request: Request, folder: Path) -> Audit:
    bench = prepare(request, folder)
    settings, _ = split_settings(StudySettings, request.settings, request.workers)
    recipes = {name: bench.steps[name].recipe for name in settings.scenarios}
    fullest, visits = _fullest(recipes)
    first, second = (_step(bench, fewest) for fewest in (1, visits))
    first.scores = {n: bench.score(bench.model(n), first.test)["score"] for n in settings.variants}
    best, maps = bench.best_of(settings.variants), pd.DataFrame()
    for name in recipes:
        model = bench.model(name)
        second.scores[name] = bench.score(model, second.test)["score"]
        if name == fullest:
            cases = second.women.query("cancer and split == 'test'")["exam_id"]
            maps = bench.explain(model, second.test, cases, settings.explained, "grad-cam")
    priors = {name: recipe.inputs.priors for name, recipe in recipes.items()}
    return summarise(bench, settings, first, second, best, priors, (fullest, maps))


def _step(bench: Bench, fewest: int) -> Step:
    cohort, flow = current_visits(bench.cohort, fewest)
    women = _women(cohort)
    for split in ("train", "test"):
        if women.loc[women["split"] == split, "cancer"].nunique() < 2:
            raise MammokitError(
                f"Among the women of {cohort.name} with {fewest} or more visits, the {split} split "
                "lacks cases or controls. It needs more women, or a lower --set fewest_visits."
            )
    return Step(cohort, cohort.of_split("test"), flow, women)


def _women(cohort: Cohort) -> pd.DataFrame:
    current = cohort.exams[cohort.exams[IS_CURRENT]].drop(
        columns=["cancer", "split"], errors="ignore"
    )
    cancer = cohort.table("labels").set_index("exam_id")["cancer"].isin([1])
    splits = cohort.table("splits").set_index("patient_id")["split"]
    return current.join(cancer, on="exam_id").join(splits, on="patient_id").reset_index(drop=True)


def _add_step_1(bench: Bench, recipe: Recipe, variants: tuple[str, ...]) -> None:
    after: dict[str, Any] = {}
    if isinstance(recipe.encoder_from, Recipe):
        bench.add("backbone", recipe.encoder_from)
        after["encoder_from"] = ("backbone",)
    cosine = {"schedule": "cosine", "learning_rate": 10 * recipe.training.learning_rate}
    for name in variants:
        changes: dict[str, object] = {"frozen": name.startswith("partial"), "augment_frozen": True}
        bench.add(name, recipe.override(changes | (cosine if "cosine" in name else {})), **after)

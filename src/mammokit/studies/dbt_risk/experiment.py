"""Each volume is encoded once, and the six heads learn from the same stored features."""

from pathlib import Path

import pandas as pd

from mammokit.audit.report import Audit
from mammokit.audit.settings import Uncertainty
from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError
from mammokit.inference.prediction import predict
from mammokit.studies.bench import Bench, split_settings
from mammokit.studies.dbt_risk.results import summarise
from mammokit.studies.dbt_risk.variants import CHOSEN, VARIANTS
from mammokit.studies.request import Request
from mammokit.studies.risks import followed, with_raw
from mammokit.training.recipe import load_recipe
from mammokit.training.train import training_parts


def prepare(request: Request, folder: Path) -> Bench:
    request.takes_only("dbt-risk")
    settings, overrides = split_settings(Uncertainty, request.settings, request.workers)
    if varied := {key.rpartition(".")[2] for key in overrides} & {"token", "statistics", "folds"}:
        raise MammokitError(f"The dbt-risk study sets {min(varied)} itself.")
    recipes = {
        name: load_recipe("dbt-risk", overrides | {"token": token, "statistics": statistics})
        for name, (token, statistics, _) in VARIANTS.items()
    }
    bench = Bench(request.cohort, folder, request.workers)
    bench.settle_split(0.15, 0.15, settings.seed)
    for name, recipe in recipes.items():
        bench.add(name, recipe)
    return bench


def run(request: Request, folder: Path) -> Audit:
    bench = prepare(request, folder)
    settings, _ = split_settings(Uncertainty, request.settings, request.workers)
    models = {name: with_raw(bench.model(name)) for name in VARIANTS}
    bench.shelf.clear()

    recipe, chosen = bench.steps[CHOSEN].recipe, models[CHOSEN]
    ((train, validation),) = training_parts(recipe, bench.cohort)
    precision = chosen.description.precision  # So nothing is encoded twice.
    scores = {name: bench.score(model, precision=precision) for name, model in models.items()}

    def answered(part: Cohort) -> pd.DataFrame:
        table = predict(chosen, part.of_exams(followed(part)["exam_id"]), precision, bench.workers)
        return table.dropna(subset="exam_id").set_index("exam_id")

    return summarise(bench, settings, recipe, scores, answered(train), answered(validation))

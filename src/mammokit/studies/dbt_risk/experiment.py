"""Each volume is encoded once, and the six heads learn from the same stored features."""

from pathlib import Path

from mammokit.audit.report import Audit
from mammokit.audit.settings import Uncertainty
from mammokit.core.errors import MammokitError
from mammokit.inference.prediction import choose_precision, predict
from mammokit.studies.bench import Bench, split_settings
from mammokit.studies.dbt_risk.results import summarise
from mammokit.studies.dbt_risk.variants import CHOSEN, VARIANTS
from mammokit.studies.request import Request
from mammokit.studies.risks import with_raw
from mammokit.training.recipe import load_recipe
from mammokit.training.train import training_parts


def run(request: Request, folder: Path) -> Audit:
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
    models = {name: with_raw(bench.train(name, recipe)) for name, recipe in recipes.items()}
    bench.shelf.clear()

    ((_, validation),) = training_parts(recipes[CHOSEN], bench.cohort)
    # One precision for all, or the test volumes would be encoded twice.
    precision = choose_precision(models[CHOSEN], validation, "auto", bench.workers)
    scores = {name: bench.score(model, precision=precision) for name, model in models.items()}
    of_validation = predict(models[CHOSEN], validation, precision, bench.workers)
    of_validation = of_validation.dropna(subset="exam_id").set_index("exam_id")
    return summarise(bench, settings, recipes[CHOSEN], scores, of_validation)

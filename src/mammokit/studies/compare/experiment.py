"""One split, every model trained or taken, and each one's predictions for the same women."""

from pathlib import Path
from time import monotonic

import pandas as pd
from pydantic import Field

from mammokit.audit.report import Audit
from mammokit.audit.run import hash_table
from mammokit.audit.settings import Uncertainty
from mammokit.cohort.cohort import Cohort
from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.settings import OneOrMore
from mammokit.core.table_output import write_table
from mammokit.inference.prediction import answer, choose_precision
from mammokit.models.model import Model
from mammokit.studies.bench import Bench, split_settings
from mammokit.studies.compare import entrants
from mammokit.studies.compare.judging import Contest, Run, subgroups
from mammokit.studies.compare.outside import read_predictions
from mammokit.studies.compare.results import summarise
from mammokit.studies.request import Request
from mammokit.studies.risks import with_raw
from mammokit.training.recipe import Recipe

_HELD_OUT, _TIMED_WOMEN, MOST_SEEDS = 0.2, 16, 20


class StudySettings(Uncertainty, Conventions):
    threshold: float = Field(0.03, gt=0, lt=1)  # the five-year risk at which one would act
    by: OneOrMore[str] = ()  # the exams' columns to look for gaps in, if not the usual ones


def prepare(request: Request, folder: Path) -> Bench:
    return _prepare(request, folder)[0]


def _prepare(
    request: Request, folder: Path
) -> tuple[Bench, StudySettings, dict[str, Model | list[Recipe]]]:
    request.takes_only("compare", "model", "predictions", "seeds", "final")
    settings, overrides = split_settings(StudySettings, request.settings, request.workers)
    if not 1 <= request.seeds <= MOST_SEEDS:
        raise MammokitError(f"--seeds must be from 1 to {MOST_SEEDS}.")
    seeds = range(settings.seed, settings.seed + request.seeds)
    entries = request.models or ([] if request.predictions else entrants.usual(request.cohort))
    models = entrants.open_models(entrants.by_name(entries, []), overrides, seeds)
    bench = Bench(request.cohort, folder, request.workers)
    bench.settle_split(_HELD_OUT, _HELD_OUT, settings.seed, None if request.final else _as_trial)
    for name, each in models.items():
        for recipe in [] if isinstance(each, Model) else each:
            bench.add(_step(name, recipe.training.seed), recipe)
    return bench, settings, models


def _step(name: str, seed: int | None) -> str:
    return name if seed is None else f"{name}.seed-{seed}"


def run(request: Request, folder: Path) -> Audit:
    bench, settings, models = _prepare(request, folder)
    groups = subgroups(bench.test, settings.by)  # A mistake should not wait for the trainings.
    outside, hashes = {}, {}
    for name, source in entrants.by_name(request.predictions, list(models)).items():
        table = Path(source) if isinstance(source, str) else source
        scores, remarks = read_predictions(table, request.cohort, settings)
        outside[name], hashes[name] = [Run(scores)], hash_table(table)
        for remark in remarks:
            bench.note(f"{name}: {remark}")

    runs = {
        name: [_taken(bench, each)]
        if isinstance(each, Model)
        else [_trained(bench, name, recipe.training.seed) for recipe in each]
        for name, each in models.items()
    }
    (folder / "predictions").mkdir()
    for name, own in runs.items():
        for each in own:
            file = f"{_step(name, each.seed)}.csv"
            write_table(each.scores.reset_index(), folder / "predictions" / file)
    contest = Contest(bench, settings, settings.threshold, runs | outside, groups)
    audit = summarise(contest, final=request.final)
    audit.record["inputs"] |= {"predictions": hashes}
    return audit


def _as_trial(cohort: Cohort) -> Cohort:
    """Without the test women. The validation women stand in, so nothing may be fitted to them."""
    splits = cohort.table("splits")
    splits = splits[splits["split"].isin(["train", "validation"])]
    moved = splits.assign(split=splits["split"].replace("validation", "test"))
    return cohort.of_women(moved["patient_id"]).with_table("splits", moved)


def _trained(bench: Bench, name: str, seed: int) -> Run:
    scores, _, costs = _taken(bench, bench.model(step := _step(name, seed)))
    stages = sum(each["seconds"] for n, each in bench.costs.items() if n.startswith(f"{step}."))
    costs |= {"training_seconds": bench.costs[step]["seconds"], "stages_seconds": stages}
    return Run(scores, seed, costs)


def _taken(bench: Bench, model: Model) -> Run:
    model = (with_raw(model) if model.description.task.name == "risk" else model).for_known_kinds()
    precision = choose_precision(model, bench.test, "auto", bench.workers)
    scores = bench.score(model, precision=precision)
    costs = {
        "parameters": sum(weight.numel() for each in model.members for weight in each.parameters()),
        "seconds_per_exam": _time_prediction(bench, model, precision, scores),
    }
    return Run(scores, None, costs)


def _time_prediction(bench: Bench, model: Model, precision: str, scores: pd.DataFrame) -> float:
    """On a few women's whole histories, without the stored features."""
    women = scores.loc[scores["reason"].isna(), "patient_id"].unique()[:_TIMED_WOMEN]
    if not len(women):
        return float("nan")
    part, began = bench.test.of_women(women), monotonic()
    answers, _ = answer(model, part, precision, bench.workers, keep=False)
    return (monotonic() - began) / len(answers)

"""One registration, then LMV-Net, its rivals and its ablations."""

from pathlib import Path

from mammokit.audit.report import Audit
from mammokit.models.model import Model
from mammokit.studies.bench import Bench, split_settings
from mammokit.studies.lmv_net.results import summarise
from mammokit.studies.lmv_net.variants import OURS, StudySettings, recipe_of
from mammokit.studies.request import Request
from mammokit.studies.risks import with_raw
from mammokit.training.recipe import Recipe

_MIRAI = "mirai"


def run(request: Request, folder: Path) -> Audit:
    request.takes_only("lmv-net")
    settings, overrides = split_settings(StudySettings, request.settings, request.workers)
    recipes = {name: recipe_of(name, overrides) for name in (OURS, *settings.others)}
    ours, bench = recipes[OURS], Bench(request.cohort, folder, request.workers)
    bench.settle_split(0.2, 0.3, settings.seed)

    given: dict[str, Model] = {}
    trained: dict[str, Model] = {}
    if isinstance(ours.registration_from, Recipe):
        given["registration_from"] = bench.train("mammoregnet", ours.registration_from)
    if ours.encoder_from is None and not ours.architecture.model_dump()["pretrained"]:
        # A frozen encoder must have learned something, and the paper's had learned risk.
        given["encoder_from"] = trained[_MIRAI] = bench.train(_MIRAI, recipe_of(_MIRAI, overrides))
        bench.notes.append("With no pretrained weights, encoders start from this study’s Mirai.")

    scores = {}
    for name, recipe in recipes.items():
        if "encoder_from" in given:
            recipe = recipe.override({"encoder_from": _MIRAI})
        model = trained.get(name) or bench.train(name, recipe, given)
        scores[name] = bench.score(with_raw(model))
        if name == OURS:
            cases = bench.test.table("labels").query("cancer.isin([1])", engine="python")["exam_id"]
            maps = bench.explain(model, bench.test, cases, settings.explained, "attention")
    return summarise(bench, settings, ours.inputs, scores, maps)

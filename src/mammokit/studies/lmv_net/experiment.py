"""One registration, then LMV-Net, its rivals and its ablations."""

from pathlib import Path
from typing import Any

from mammokit.audit.report import Audit
from mammokit.studies.bench import Bench, split_settings
from mammokit.studies.lmv_net.results import summarise
from mammokit.studies.lmv_net.variants import OURS, StudySettings, recipe_of
from mammokit.studies.request import Request
from mammokit.studies.risks import with_raw
from mammokit.training.recipe import Recipe

_MIRAI = "mirai"


def prepare(request: Request, folder: Path) -> Bench:
    request.takes_only("lmv-net")
    settings, overrides = split_settings(StudySettings, request.settings, request.workers)
    recipes = {name: recipe_of(name, overrides) for name in (OURS, *settings.others)}
    ours, bench = recipes[OURS], Bench(request.cohort, folder, request.workers)
    bench.settle_split(0.2, 0.3, settings.seed)
    after: dict[str, Any] = {}
    if isinstance(ours.registration_from, Recipe):
        bench.add("mammoregnet", ours.registration_from)
        after["registration_from"] = ("mammoregnet",)
    if ours.encoder_from is None and not ours.architecture.model_dump()["pretrained"]:
        # A frozen encoder must have learned something, and the paper's had learned risk.
        bench.add(_MIRAI, recipe_of(_MIRAI, overrides))
        after["encoder_from"] = (_MIRAI,)
        bench.notes.append("With no pretrained weights, encoders start from this study’s Mirai.")
    for name, recipe in recipes.items():
        if name not in bench.steps:
            encoder = {"encoder_from": _MIRAI} if "encoder_from" in after else {}
            bench.add(name, recipe.override(encoder), **after)
    return bench


def run(request: Request, folder: Path) -> Audit:
    bench, scores = prepare(request, folder), {}
    settings, _ = split_settings(StudySettings, request.settings, request.workers)
    for name in (OURS, *settings.others):
        scores[name] = bench.score(with_raw(bench.model(name)))
    cases = bench.test.table("labels").query("cancer.isin([1])", engine="python")["exam_id"]
    maps = bench.explain(bench.model(OURS), bench.test, cases, settings.explained, "attention")
    return summarise(bench, settings, bench.steps[OURS].recipe.inputs, scores, maps)

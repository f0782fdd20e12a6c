"""LMV-Net and LongiMam, small, on unseen phantoms: what priors add, and where they look."""

import sys

import numpy as np
import pandas as pd
from risk_models import WOMEN, judge
from scenarios import OUT, SEEDS, auc, interval, programme, recovered
from sklearn.metrics import roc_auc_score

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.cohort.current_visits import IS_CURRENT, current_visits
from mammokit.inference.images import PixelSource

EXPLAINED = 80


def cohorts(scenario):
    (_, train, _), (_, test, truth) = (programme(scenario, WOMEN, seed) for seed in SEEDS.values())
    return train, open_cohort(test), truth


def trained(recipe, scenario, cohort, presets, **settings):
    out = OUT / "-".join([recipe, scenario, *presets])
    return api.train(recipe, cohort, out=out, settings=settings | {"preset": ["small", *presets]})


def gain(name, better, worse, truth):
    def difference(weights):
        first, second = (
            roc_auc_score(truth["case"], each[truth.index], sample_weight=weights)
            for each in (better, worse)
        )
        return first - second

    print(f"{name}: {interval(difference, truth)}")


def density_in_lesions(name, model, test, truth):
    women = truth.loc[truth["outcome"] == "screen_detected_cancer", "patient_id"]
    last = truth[truth["patient_id"].isin(women[:EXPLAINED])].groupby("patient_id")
    shown = last.tail(1 + model.description.inputs.priors).index
    api.predict(model, test.of_exams(shown), explain=OUT / f"maps-{name}")
    maps = pd.read_csv(OUT / f"maps-{name}" / "maps.csv")
    maps = maps[maps["visit"] == 0]
    print(maps.groupby("map")["density_in_box"].agg(["count", "mean", "median"]).round(1))


def lmv_net(scenario):
    train, test, truth = cohorts(scenario)
    model = trained("lmv-net", scenario, train, [])
    PixelSource(model.description.preprocessing, None).load(test, model.description.inputs)  # once
    risk = judge(f"LMV-Net on `{scenario}`", model, test, truth)
    if scenario == "lesion":
        density_in_lesions("lmv-net", model, test, truth)
    if scenario != "no-signal":
        blind = trained("lmv-net", scenario, train, ["current-repeated"])
        without = judge(f"No prior, on `{scenario}`", blind, test, truth)
        gain("Gain from the prior", risk, without, truth.loc[risk.index])


def longimam(scenario, inputs, fewest_visits):
    """By its own label, whose oracle is the hazard in the current round."""
    train, test, truth = cohorts(scenario)
    eligible = current_visits(test, fewest_visits)[0]
    women = truth.loc[eligible.exams.loc[eligible.exams[IS_CURRENT], "exam_id"]]
    hazard = women["hazard_left"] + women["hazard_right"]
    women = women.assign(case=women["outcome"] == "screen_detected_cancer", hazard=hazard)
    scores = []
    for name in inputs:
        model = trained("longimam", scenario, train, [name], fewest_visits=fewest_visits)
        scores.append(api.predict(model, eligible).set_index("exam_id")["score"][women.index])
        signal = recovered(scores[-1], women, "hazard") if np.ptp(hazard) > 1e-4 else ""
        cases, area = women["case"].sum(), auc(scores[-1], women)
        print(f"| LongiMam {name} on `{scenario}` | {cases} | {area} | {signal} |")
    if len(scores) == 2:
        gain("Gain from the priors", scores[1], scores[0], women)
    if scenario == "lesion":
        density_in_lesions("longimam", model, test, truth)


CHECKS = {
    "lmv-net": [(lmv_net, name) for name in ("change", "lesion", "no-signal")],
    "longimam": [
        *((longimam, name, ["1C"], 1) for name in ("asymmetry", "no-signal")),
        *((longimam, name, ["1C", "2P1C"], 3) for name in ("lesion", "change")),
    ],
}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or CHECKS:
        for check, *arguments in CHECKS[chosen]:
            check(*arguments)

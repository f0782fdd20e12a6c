"""Recipes `dbt-risk` and `detector`, small, on phantom volumes from another seed."""

import sys

import numpy as np
import pandas as pd
from risk_models import judge
from scenarios import OUT, SEEDS, auc, interval, programme

from mammokit import api
from mammokit.cohort.cohort import open_cohort

WOMEN = {"lesion": (3000, 1700), "no-signal": (600, 1500)}  # to train and to test
VOLUMES = {"kinds": ["tomosynthesis"], "imaged": 1, "height": 256, "slices": 4}
SMALL = {"preset": "small", "kinds": ["tomosynthesis"]}


def cohorts(scenario):
    """Only each woman's first screen has images, so all exams are of different women."""
    (_, train, _), (archive, test, truth) = (
        programme(scenario, women, seed, **VOLUMES)
        for women, seed in zip(WOMEN[scenario], SEEDS.values(), strict=True)
    )
    return train, open_cohort(test), truth, archive


def dbt_risk():
    for scenario in WOMEN:
        train, test, truth, _ = cohorts(scenario)
        for name, own in {"`dbt-risk`": {}, "`mean_of_views`": {"mean_of_views": True}}.items():
            model = api.train("dbt-risk", train, out=OUT / "dbt-risk", settings=SMALL | own)
            judge(f"{name} on `{scenario}`", model, test, truth)


def detector():
    train, test, truth, archive = cohorts("lesion")
    drawn = pd.read_csv(archive / "truth-images.csv").set_index("path")
    for name, settings in {"With boxes": SMALL, "Labels alone": SMALL | {"box_weight": 0}}.items():
        model = api.train("detector", train, out=OUT / "detector-volumes", settings=settings)
        scores = api.predict(model, test).dropna(subset="score").set_index("exam_id")["score"]
        exams = truth.loc[scores.index]
        exams = exams.assign(case=exams["outcome"] == "screen_detected_cancer")
        cancers = exams[exams["case"]]
        print("The true hazard's AUC:", auc(exams["hazard_left"] + exams["hazard_right"], exams))
        api.predict(model, test.of_exams(cancers.index), explain=OUT / "maps-detector")
        maps = pd.read_csv(OUT / "maps-detector" / "maps.csv").dropna(subset="peak_in_box")
        hits = maps["peak_in_box"].to_numpy(bool)
        share = interval(lambda w, hits=hits: w @ hits / w.sum(), truth.loc[maps["exam_id"]])
        off = np.abs(maps["frame"].to_numpy() - 1 - drawn.loc[maps["path"], "slice"].to_numpy())
        print(
            f"| {name} | {len(cancers)} | {auc(scores, exams)} | {share} of {len(maps)} | "
            f"{(off == 0).mean():.0%} | {(off <= 1).mean():.0%} |"
        )


CHECKS = {"dbt-risk": dbt_risk, "detector": detector}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or CHECKS:
        CHECKS[chosen]()

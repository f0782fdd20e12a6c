"""`study compare` on the `mixed` phantom, over three seeds, with test women from another seed."""

from dataclasses import replace

import pandas as pd
from longitudinal import gain
from risk_models import WOMEN, observed_over_expected
from scenarios import OUT, SEEDS, auc, programme, recovered

from mammokit import api
from mammokit.cohort.cohort import open_cohort
from mammokit.inference.images import PixelSource
from mammokit.training.recipe import load_recipe

MODELS = ["history", "lmv-net", "mirai", "longimam"]
TRAININGS = 3
SMALL = {"preset": "small"}


def both_programmes():
    """One cohort: the first programme trains and validates, and all of the second is the test."""
    made = [programme("mixed", WOMEN, seed) for seed in SEEDS.values()]
    parts = [open_cohort(cohort) for _, cohort, _ in made]
    for part, (archive, *_) in zip(parts, made, strict=True):
        paths = part.images["path"]
        part.images["path"] = f"{part.root.resolve().relative_to(OUT.resolve())}/" + paths
        part.images["image_id"] = f"{archive.name}/" + part.images["image_id"]
    parts[1].tables["splits"]["split"] = "test"
    names = ("images", "exams", "patients", "labels", "splits")
    tables = {n: pd.concat([each.tables[n] for each in parts], ignore_index=True) for n in names}
    cohort = replace(parts[0], root=OUT.resolve(), tables=tables, folder=None)
    for name in names[-2:]:
        cohort = cohort.with_table(name, tables[name])
    return cohort, made[1][2]


def main():
    cohort, truth = both_programmes()
    ours = load_recipe("history", SMALL)
    PixelSource(ours.preprocessing, None).load(cohort, ours.inputs)  # once, for every encoder
    out = OUT / "compare"
    study = api.study(
        "compare", cohort, out=out, models=MODELS, seeds=TRAININGS, final=True, settings=SMALL
    )
    print(*study.findings, study.tables["costs"], study.tables["coverage"], sep="\n")
    print(f"{truth.loc[truth['case'], 'patient_id'].nunique()} women with cancer")
    for seed in range(TRAININGS):
        tables = {
            name: pd.read_csv(out / f"predictions/{name}.seed-{seed}.csv", index_col="exam_id")
            for name in MODELS
        }
        mine = tables["history"].dropna(subset="risk_5")
        for name, table in tables.items():
            risk = table["risk_5" if "risk_5" in table else "score"].dropna()
            risk = risk[risk.index.isin(truth.index)]
            own = truth.loc[risk.index]
            print(f"| {name} | {seed} | {auc(risk, own)} | {recovered(risk, own, 'oracle_5')} |")
            if name != "history":
                gain(f"history less {name}, on its exams", mine["risk_5"], risk, own)
        for title, rows in mine.groupby(mine["n_priors"].clip(upper=3)):
            ratio = observed_over_expected(rows["risk_5"], truth.loc[rows.index])
            print(f"Observed/expected with {title} priors: {ratio}")


if __name__ == "__main__":
    main()

"""How `density-base`, or the model folder given, does on the real test splits."""

import os
import sys
from pathlib import Path

import numpy as np

from mammokit import api
from mammokit.audit.formats import figure

DATA = Path(os.environ.get("MAMMOKIT_DATA", "../shared/data"))
OUT = Path(__file__).parent / "out"


def judge(model, cohort):
    table = api.predict(model, cohort, split="test", precision="float32")
    return api.audit(table, cohort=cohort, out=OUT / "audit").metrics.set_index(
        "metric", drop=False
    )


def show(title, metrics):
    figures = (figure(metrics.loc[name]) for name in ("kappa_linear", "accuracy", "dense_auc"))
    print(
        f"| {title} | {metrics['n'].max()} | {' | '.join(figures)} |".replace("95% interval ", "")
    )


def main(model="density-base"):
    cbis = api.import_dataset("manifest", DATA / "cbis-ddsm-mass", out=OUT / "cbis")
    rsna = api.import_dataset("manifest", DATA / "rsna-640", out=OUT / "rsna")
    print("| Test split | Women | Linear κ | Accuracy | Dense AUC |\n|---|---|---|---|---|")
    show("CBIS, adapted on its train split", judge(api.adapt(model, cbis, out=OUT / "model"), cbis))
    show("RSNA, unadapted", judge(model, rsna))
    kappas = []
    for seed in range(5):
        metrics = judge(api.adapt(model, rsna, max_images=500, seed=seed, out=OUT / "model"), rsna)
        show(f"RSNA, adapted on 500 train images, draw {seed}", metrics)
        kappas.append(metrics.at["kappa_linear", "estimate"])
    print(f"Mean linear κ of the five draws: {np.mean(kappas):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The scenarios keep their promises: cases, oracles, no shortcut in brightness, unbiased labels."""

import numpy as np
import pandas as pd
from lifelines import KaplanMeierFitter
from scenarios import SEEDS, programme, recovered
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mammokit import api
from mammokit.core.vocabulary import RISK_YEARS
from mammokit.imaging.files import read_frame
from mammokit.phantom.scenarios import SCENARIOS

VIEWS = ["side", "view"]


def check_labels(scenario):
    women = 300_000 if scenario == "screening" else 50_000
    _, cohort, truth = programme(scenario, women, SEEDS["test"], images=False)
    labels = api.export(cohort, "labels").set_index("exam_id").loc[truth.index]
    wrong = (labels["outcome"] != truth["outcome"]) | (labels["event"] != truth["event"])
    wrong |= ~np.isclose(labels["time_years"], truth["time_years"])
    curve = KaplanMeierFitter().fit(labels["time_years"], labels["event"].astype(int))
    true = [(truth["years_to_cancer"] <= year).mean() for year in RISK_YEARS]
    ratios = (1 - curve.predict(RISK_YEARS)) / true
    cases = 2000 * truth.groupby("patient_id")["event"].max().mean()
    areas = [roc_auc_score(truth["case"], truth[name]) for name in ("oracle_5", "oracle_current_5")]
    print(
        f"| `{scenario}` | {cases:.0f} | {true[-1]:.1%} | {areas[0]:.3f}, {areas[1]:.3f} | "
        f"{wrong.sum()} of {len(truth):,} | {ratios.min():.3f} to {ratios.max():.3f} |"
    )


def brightness(scenario, seed):
    """Each screen's views' mean, SD and maximum beside its prior's: whole, then of tissue alone."""
    archive, _, truth = programme(scenario, 2000, seed)
    images = pd.read_csv(archive / "truth-images.csv").query("not rejected")
    rows = []
    for path in images["path"]:
        pixels = read_frame(archive / path).pixels
        below_label = pixels[len(pixels) // 8 :]
        parts = pixels, below_label[below_label > 0.1]
        rows.append([measure(part) for part in parts for measure in (np.mean, np.std, np.max)])
    table = pd.DataFrame(rows, pd.MultiIndex.from_frame(images[["exam_id", *VIEWS]]))
    table = table.unstack(VIEWS).loc[truth.index]
    table = table.fillna(table.mean())
    prior = table.groupby(truth["patient_id"]).shift().fillna(table)
    return [np.hstack([table[part], prior[part]]) for part in ([0, 1, 2], [3, 4, 5])], truth


def check_shortcut(scenario):
    (train, known), (test, truth) = (brightness(scenario, seed) for seed in SEEDS.values())
    shares = []
    for before, after in zip(train, test, strict=True):
        model = make_pipeline(StandardScaler(), LogisticRegression()).fit(before, known["case"])
        shares.append(recovered(model.decision_function(after), truth, "oracle_5"))
    print(f"| `{scenario}` | {' | '.join(shares)} |")


if __name__ == "__main__":
    print("| Scenario | Cases in 2,000 | Risk | Oracle AUC | Wrong labels | Kaplan-Meier ÷ true |")
    for name in SCENARIOS:
        check_labels(name)
    print("| Scenario | Whole image | Tissue alone |")
    for name in ("lesion", "change"):
        check_shortcut(name)

"""Recipe `mirai`, small, on phantoms from another seed: what it recovers, and its calibration."""

from scenarios import OUT, SEEDS, auc, interval, programme, recovered

from mammokit import api

WOMEN = 2000


def observed_over_expected(risk, truth):
    return interval(lambda w: w @ truth["oracle_5"] / (w @ risk), truth)


def judge(name, model, cohort, truth):
    risks = api.predict(model, cohort).dropna(subset="risk_5").set_index("exam_id")
    truth, risk = truth.loc[risks.index], risks["risk_5"]
    signal = recovered(risk, truth, "oracle_5") if truth["oracle_5"].std() > 1e-4 else ""
    yearly = [truth[f"oracle_{k}"].mean() / risks[f"risk_{k}"].mean() for k in range(1, 6)]
    censored = ((truth["event"] == 0) & (truth["time_years"] < 5)).mean()
    print(
        f"| {name} | {truth.loc[truth['case'], 'patient_id'].nunique()} | {censored:.0%} | "
        f"{auc(risk, truth)} | {signal} | {observed_over_expected(risk, truth)} | "
        f"{min(yearly):.2f} to {max(yearly):.2f} |"
    )
    return risk


if __name__ == "__main__":
    print("| Model | Cases | Censored | AUC | Recovered | O/E at 5 years | O/E by year |")
    for scenario in ("lesion", "no-signal"):
        (_, train, _), (_, *test) = (programme(scenario, WOMEN, seed) for seed in SEEDS.values())
        model = api.train(
            "mirai", train, out=OUT / f"mirai-{scenario}", settings={"preset": "small"}
        )
        judge(f"Mirai on `{scenario}`", model, *test)

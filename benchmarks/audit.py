"""The audit's intervals and its whole command, beside the loops that people write."""

from importlib.util import find_spec

import numpy as np
import pandas as pd
from lifelines.utils import concordance_index
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from timing import command, scratch, timed

from mammokit.core.heap import keep_heap
from mammokit.core.runner import count_workers
from mammokit.stats import bootstrap, concordance, intervals, ranking
from mammokit.stats.survival import FollowUp

RESAMPLES = 2000
EXAMS, WOMEN, RISK_EXAMS = 163_449, 59_358, 21_599
GROUPS = {"race": 5, "ethnicity": 3, "density": 4, "band": 3, "site": 4, "device": 6}


def screens(exams):
    random, women = np.random.default_rng(exams), round(exams * WOMEN / EXAMS)
    woman = np.r_[np.arange(women), random.integers(women, size=exams - women)]
    cancer = random.random(exams) < 0.009
    table = pd.DataFrame({"patient_id": woman, "exam_id": np.arange(exams), "cancer": cancer * 1})
    table["score"] = expit(random.normal(-4, 1.3, exams) + 2.5 * cancer)
    table["recalled"] = (random.random(exams) < np.where(cancer, 0.9, 0.11)) * 1
    hazard = 0.005 * np.exp(random.normal(0, 0.7, exams))
    onset, leaves = random.exponential(1 / hazard), random.uniform(0.5, 8, exams)
    table["time"], table["event"] = (
        np.ceil(np.minimum(onset, leaves) * 365.25) / 365.25,
        (onset < leaves) * 1,
    )
    return table.assign(
        **{f"risk_{year}": -np.expm1(-hazard * year) for year in range(1, 6)},
        **{name: random.integers(size, size=women)[woman] for name, size in GROUPS.items()},
    )


def ours(table, build):
    women = pd.factorize(table["patient_id"])[0]
    design = bootstrap.Design(women, np.ones(len(table)), women.max() + 1)
    found = bootstrap.estimate(
        [build(table, design)], design.population, RESAMPLES, 0, count_workers(None)
    )
    return intervals.interval(found[0], "score")


def auc(table, design):
    return ranking.auc(table["cancer"].to_numpy(bool), table["score"].to_numpy(), design)


def harrell(table, design):
    follow_up = FollowUp(table["time"].to_numpy(), table["event"].to_numpy(bool), design, [5])
    return concordance.harrell_and_uno(follow_up, table["risk_5"].to_numpy(), 5)[0]


def loop(table, columns, metric, resamples):
    """Seconds for all the resamples by woman, scaled from a few."""
    random, woman, values = (
        np.random.default_rng(0),
        table["patient_id"].to_numpy(),
        table[columns].to_numpy().T,
    )

    def resample():
        counts = np.bincount(
            random.integers(woman.max() + 1, size=woman.max() + 1), minlength=woman.max() + 1
        )
        return metric(*values[:, np.repeat(np.arange(len(woman)), counts[woman])])

    return timed(lambda: [resample() for _ in range(resamples)])[0] * RESAMPLES / resamples


def rapidstats(table):
    """It resamples rows, not women."""
    from rapidstats import Bootstrap

    return timed(
        Bootstrap(iterations=RESAMPLES, seed=0).roc_auc,
        table["cancer"].to_numpy(bool),
        table["score"].to_numpy(),
    )[0]


def whole(table, *options):
    table.to_csv(path := scratch() / "table.csv", index=False)
    groups = [word for name in GROUPS for word in ("--by", name)]
    return command("audit", path, *options, *groups, "--out", scratch(), memory=True)


def show(work, seconds, *baselines, memory=None):
    compared = "; ".join(
        f"{name}: {theirs:.0f} s, {theirs / seconds:.0f} times" for name, theirs in baselines
    )
    print(
        f"| {work} | {seconds:.2f} s{f', {memory:.1f} GB' if memory else ''} | {compared} |",
        flush=True,
    )


def main():
    keep_heap()
    print("| Work | mammokit | Baseline, and how many times as long it takes |\n|---|---|---|")
    table, small = screens(EXAMS), screens(RISK_EXAMS)
    plain = "scikit-learn loop", loop(table, ["cancer", "score"], roc_auc_score, 100)
    peers = [("rapidstats", rapidstats(table))] if find_spec("rapidstats") else []
    show(f"One AUC interval, {EXAMS:,} exams", timed(ours, table, auc)[0], plain, *peers)
    cut = small.assign(
        time=small["time"].clip(upper=5),
        event=small["event"] * (small["time"] <= 5),
        risk_5=-small["risk_5"],
    )
    lifelines = "lifelines loop", loop(cut, ["time", "risk_5", "event"], concordance_index, 20)
    show(f"One C-index interval, {RISK_EXAMS:,} exams", timed(ours, small, harrell)[0], lifelines)
    show(
        f"One C-index interval, {10 * RISK_EXAMS:,} exams",
        timed(ours, screens(10 * RISK_EXAMS), harrell)[0],
    )
    seconds, memory = whole(small, "--risk", "risk_", "--threshold", 0.03)
    show(f"`audit` of risk, {RISK_EXAMS:,} exams", seconds, memory=memory)
    for exams in (EXAMS // 10, EXAMS, 10 * EXAMS):
        each = screens(exams)
        if exams > EXAMS:
            show(f"One AUC interval, {exams:,} exams", timed(ours, each, auc)[0])
        seconds, memory = whole(
            each.filter(regex="^(?!risk|time|event)"), "--score", "score", "--threshold", 0.1
        )
        show(
            f"`audit` of detection, {exams:,} exams",
            seconds,
            *[plain] * (exams == EXAMS),
            memory=memory,
        )


if __name__ == "__main__":
    main()

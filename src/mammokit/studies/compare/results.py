"""The contest's tables, findings and page."""

from dataclasses import replace

import pandas as pd

from mammokit.audit import formats, report
from mammokit.audit.analysis import name_of
from mammokit.audit.charts import Axis, Chart, Series, diagonal
from mammokit.audit.findings import about_groups
from mammokit.audit.risk import curves
from mammokit.core.wording import count
from mammokit.studies import risks
from mammokit.studies.compare.entrants import RESERVED
from mammokit.studies.compare.judging import PRIORS, RANKS, Contest

_MAIN = RANKS[0]
_TELLING = 0.55  # an AUC that is too far from chance to ignore


def summarise(contest: Contest, *, final: bool) -> report.Audit:
    together, bench = contest.together, contest.bench
    exams = contest.exams(contest.common, contest.groups)
    own = [each.metrics for each in (*contest.alone.values(), contest.missing) if each]
    tables = {
        "metrics": together.metrics,
        "comparisons": together.comparisons,
        "metrics-own-exams": pd.concat(own, ignore_index=True),
        "pairs": contest.pairwise,
        "coverage": contest.coverage,
        "costs": contest.costs,
        "seeds": contest.by_seed,
        **_curves(contest),
    }
    spread = contest.by_seed.groupby(["model", "metric"], sort=False)["estimate"]
    spread = spread.agg(["size", "mean", "std", "min", "max"]).query("size > 1")
    tests = together.comparisons
    tested = tests[tests["factor"].isin(tests.loc[tests["p_adjusted"].notna(), "factor"])]
    findings = [*_findings(contest, final), *bench.notes]
    page = report.render(
        "mammokit.studies.compare",
        "study.html",
        findings=findings,
        final=final,
        contest=contest,
        tables={name: table.to_dict("records") for name, table in tables.items()},
        groups={name: report.describe_groups(together, exams, name) for name in contest.runs},
        gaps={name: about_groups(tested, name) for name in contest.runs},
        untested=[name for name in contest.groups if name not in set(tested["factor"])],
        charts=_charts(tables),
        spread=spread.to_dict("index"),
        priors=sorted(set(tables["metrics-own-exams"].query("factor == @PRIORS")["group"])),
        pattern=contest.missing and contest.missing.overall(RESERVED),
        PRIORS=PRIORS,
        settings=contest.settings,
        phantom=bench.cohort.is_phantom,
    )
    record = bench.record("compare", contest.settings) | {"final": final}
    return report.Audit(findings, page, tables, record)


def _curves(contest: Contest) -> dict[str, pd.DataFrame]:
    design = contest.exams(contest.common).design()
    models = contest.readings(contest.common, *contest.runs)
    models = {n: r for n, r in models.items() if not r.ranking_only and r.horizon <= r.time.max()}
    drawn = {"calibration": curves.calibration, "net-benefit": curves.decision_curve}
    return {
        title: pd.concat([curve(name, each, design) for name, each in models.items()])
        for title, curve in drawn.items()
        if models
    }


def _charts(tables: dict[str, pd.DataFrame]) -> list[Chart]:
    if "calibration" not in tables:
        return []
    calibration, benefit = tables["calibration"], tables["net-benefit"]
    if calibration.empty:  # It takes more cancers than the other does.
        return [curves.decision_chart(benefit)]
    year, names = calibration["horizon"].max(), list(benefit["model"].unique())
    tenths = calibration[(calibration["horizon"] == year) & (calibration["kind"] == "tenth")]
    axis = Axis.around([0, *tenths["predicted"], *tenths["observed"]], is_share=True)
    series = [
        Series(name, rows["predicted"], rows["observed"], names.index(name))
        for name, rows in tenths.groupby("model", sort=False)
    ]
    x, y = replace(axis, title="Predicted risk"), replace(axis, title="Observed risk")
    title = f"Calibration at year {year}, by tenth"
    return [Chart(title, x, y, [diagonal(axis), *series]), curves.decision_chart(benefit)]


def _findings(contest: Contest, final: bool) -> list[str]:
    together, (first, *_) = contest.together, contest.runs
    areas = {name: together.overall(name)[_MAIN] for name in contest.runs}
    said = [
        "These are the test women, so choose nothing by these figures."
        if final
        else "These are the validation women. The test women stay unseen until --final."
    ]
    shares = contest.coverage.set_index("model")["share_of_women"]
    women = count(contest.eligible["patient_id"].nunique(), "woman", "women")
    said.append(
        f"The share of the {women} for whom each model can score an exam: "
        f"{', '.join(f'{n} {s:.1%}' for n, s in shares.items())}."
    )
    if pd.isna(areas[first]["estimate"]):
        return [*said, f"There is no five-year AUC: {areas[first]['note']}."]
    said.append(
        f"On the {count(len(contest.common), 'exam')} that all can score, the five-year AUC of "
        f"{first} is {formats.figure(areas[first])}."
    )
    tests = together.comparisons.query("kind == 'models' and a == @first").to_dict("records")
    said += risks.verdicts(
        "On those exams", {row["b"]: row for row in tests if name_of(row) == _MAIN}
    )
    if contest.missing and pd.notna((area := contest.missing.overall(RESERVED)[_MAIN])["estimate"]):
        said.append(
            f"The pattern of missing views and visits alone has an AUC of {formats.figure(area)}."
        )
        if area["lower"] > 0.5 and area["estimate"] > _TELLING:
            said[-1] += " So it gives the label away, and a model that sees it can gain unfairly."
    return said

"""The study's tables, findings and page."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mammokit.audit import formats, report
from mammokit.audit.analysis import Analysis, analyse, name_of
from mammokit.audit.charts import Axis, Chart, Series
from mammokit.audit.exams import Exams, Subgroup
from mammokit.audit.settings import Uncertainty
from mammokit.audit.subgroups import BLANK, OVERALL
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Inputs, build_samples
from mammokit.core.vocabulary import RISK_YEARS, SPLITS
from mammokit.models.breasts import own_labels
from mammokit.studies import risks
from mammokit.studies.bench import Bench, density_in_boxes
from mammokit.studies.lmv_net.conventions import judge_as_published, paper_labels
from mammokit.studies.lmv_net.published import C_LMV
from mammokit.studies.lmv_net.variants import ABLATIONS, FROZEN, OURS, RIVALS

_INDEX = "c_uno@5"
_AUCS = [f"auc@{year}" for year in RISK_YEARS]
_CANCER_TYPE = "cancer_type"


def summarise(
    bench: Bench,
    settings: Uncertainty,
    inputs: Inputs,
    scores: Mapping[str, pd.DataFrame],
    maps: pd.DataFrame,
) -> report.Audit:
    rows = risks.common_exams(bench.test, scores)
    models = risks.judged(bench, rows, scores)
    compared = [name for name in (*RIVALS, FROZEN, OURS) if name in models]
    pairs = [(OURS, name, metric) for name in models for metric in (_INDEX, *_AUCS) if name != OURS]
    exams = _grouped(bench.test, rows)
    whole = analyse(exams.ungrouped, models, settings, pairs)
    ranked = {name: replace(models[name], ranking_only=True) for name in compared}
    parts = analyse(exams, ranked, settings, against_rest=False).metrics
    metrics = pd.concat([whole.metrics, parts[parts["factor"] != OVERALL]], ignore_index=True)
    analysis = Analysis(metrics, whole.comparisons)

    breasts = build_samples(bench.cohort, inputs).table
    tested = breasts[breasts["exam_id"].isin(rows["exam_id"])]
    paper = judge_as_published(bench.cohort, tested, scores, settings.seed)
    costs = pd.DataFrame(bench.costs).T.drop(columns="validation_loss")
    timed = risks.followed(bench.test)["exam_id"]
    shares = {name: table["raw_5"].reindex(timed).notna().mean() for name, table in scores.items()}
    costs["scored"] = pd.Series(shares)
    tables = {
        "metrics": metrics,
        "comparisons": whole.comparisons,
        "metrics-paper": paper.metrics if paper else metrics.iloc[:0],
        "cohort": _count_breasts(bench.cohort, breasts),
        "costs": costs.rename_axis("model").reset_index(),
        "attention": density_in_boxes(maps),
    }
    changes = {(row["b"], name_of(row)): row for row in whole.comparisons.to_dict("records")}
    findings = [*_findings(analysis, paper, changes, list(models)), *bench.notes]
    page = report.render(
        "mammokit.studies.lmv_net",
        "study.html",
        findings=findings,
        tables={key: tables[key].to_dict("records") for key in ("cohort", "attention")},
        analysis=analysis,
        paper=paper,
        changes=changes,
        costs=costs.to_dict("index"),
        compared=compared,
        ablations={name: title for name, title in ABLATIONS.items() if name in models},
        groups=exams.subgroups[1:],
        invasive=_invasive_chart(analysis, exams, compared),
        published={name: C_LMV[name] for name in C_LMV if name in models},
        OURS=OURS,
        INDEX=_INDEX,
        AUCS=_AUCS,
        women=rows["patient_id"].nunique(),
        settings=settings,
        phantom=bench.cohort.is_phantom,
    )
    return report.Audit(findings, page, tables, bench.record("lmv-net", settings))


def _grouped(test: Cohort, rows: pd.DataFrame) -> Exams:
    """By density and, each beside all the women without cancer, by the type of her first."""
    exams = risks.exams_of(test, rows)
    density = exams["density"]
    if density.isna().all() and "percent_density" in exams:
        thirds = np.ceil(3 * exams["percent_density"].rank(pct=True))
        density = thirds.map({1: "1: low", 2: "2: medium", 3: "3: high"}).astype("string")
    labels = test.table("labels").join(test.exams.set_index("exam_id")["date"], on="exam_id")
    found = labels[labels["cancer"].isin([1])].sort_values("date")
    types = (
        found.reindex(columns=["patient_id", "pathology"])
        .groupby("patient_id")["pathology"]
        .first()
    )
    if "diagnoses" in test.tables:
        invasive = (
            test.tables["diagnoses"].sort_values("date").groupby("patient_id")["invasive"].first()
        )
        types = types.combine_first(invasive.map({True: "invasive", False: "in_situ"}))
    is_case, own = rows["event"].to_numpy(bool), rows["patient_id"].map(types).astype("string")
    nobody = np.zeros(len(rows), bool)
    by_type = tuple(
        Subgroup(_CANCER_TYPE, name, ~is_case | own.isin([name]).to_numpy(bool), nobody)
        for name in ("invasive", "in_situ")
        if own[is_case].isin([name]).any()
    )
    return Exams(
        pd.DataFrame({"density": density.fillna(BLANK)}), rows["patient_id"], overlapping=by_type
    )


def _count_breasts(cohort: Cohort, breasts: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table 1, by our labels and by its own."""
    time, event = (own_labels(cohort, breasts, name) for name in ("time_years", "event"))
    is_case = (event == 1) & (time <= 5)
    ours = np.where(is_case, np.maximum(np.ceil(time), 1), np.where(time >= 5, 0, np.nan))
    years = {"exact": pd.Series(ours), "the paper’s": paper_labels(cohort, breasts)["year"]}
    split = breasts["patient_id"].map(cohort.table("splits").set_index("patient_id")["split"])
    rows = []
    for name, year in years.items():
        for part in SPLITS:
            own = year[split.isin([part]).to_numpy(bool) & ~np.isnan(time)]
            counts = {f"year_{k}": (own == k).sum() for k in RISK_YEARS} | {
                "cancer": (own > 0).sum()
            }
            counts |= {"negative": (own == 0).sum(), "shorter_follow_up": own.isna().sum()}
            rows.append({"split": part, "labels": name} | counts)
    return pd.DataFrame(rows)


def _invasive_chart(analysis: Analysis, exams: Exams, models: list[str]) -> Chart | None:
    if not any(each.name == "invasive" for each in exams.overlapping):
        return None
    areas = {
        model: [analysis.figures(model, _CANCER_TYPE, "invasive")[auc]["estimate"] for auc in _AUCS]
        for model in reversed(models)
    }
    series = [Series(name, RISK_YEARS, each, at) for at, (name, each) in enumerate(areas.items())]
    y = Axis.around(np.ravel(list(areas.values())), title="AUC")
    return Chart("Invasive cancer", Axis(1, 5, 1, title="Year"), y, series)


def _findings(
    analysis: Analysis,
    paper: Analysis | None,
    changes: Mapping[tuple[str, str], Mapping[str, float]],
    models: list[str],
) -> list[str]:
    said = [f"LMV-Net’s C-index (Uno’s) is {formats.figure(analysis.overall(OURS)[_INDEX])}."]
    if paper:
        theirs, fair = (paper.overall(OURS)[f"{n}@5"]["estimate"] for n in ("c_lmv", "c_mirai"))
        if pd.notna(theirs):
            said.append(
                f"By the paper’s labels and its inflated C-index it is {theirs:.3f}, and by those "
                f"labels without the inflation {fair:.3f}."
            )
    for kind, names in (("rivals", RIVALS), ("ablations", ABLATIONS)):
        tests = {name: changes[name, _INDEX] for name in names if name in models}
        said += risks.verdicts(f"Among its {kind},", tests)
    return said

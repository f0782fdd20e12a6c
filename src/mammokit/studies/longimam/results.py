"""The study's tables, findings and page."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mammokit.audit import formats, report
from mammokit.audit.analysis import Analysis, analyse
from mammokit.audit.comparisons import SIGNIFICANCE
from mammokit.audit.detection.readings import DetectionReadings
from mammokit.audit.exams import Exams
from mammokit.audit.settings import Uncertainty
from mammokit.audit.subgroups import BLANK, OVERALL
from mammokit.cohort.cohort import Cohort
from mammokit.core.errors import MammokitError
from mammokit.studies.bench import Bench, density_in_boxes
from mammokit.studies.longimam import published
from mammokit.studies.longimam.women import by_visit, characteristics, flow_figure, transitions

_DENSE = {"A": "non-dense", "B": "non-dense", "C": "dense", "D": "dense"}
_REFERENCE = "1C"


@dataclass
class Step:
    cohort: Cohort  # its eligible exams
    test: Cohort
    flow: pd.DataFrame
    women: pd.DataFrame  # each one's current exam, with `cancer` and `split`
    scores: dict[str, pd.Series] = field(default_factory=dict)  # by model, then exam id

    def tested(self) -> tuple[pd.DataFrame, dict[str, DetectionReadings]]:
        """The test women whom every model scores."""
        scores = pd.DataFrame(self.scores).dropna()
        women = self.women[self.women["exam_id"].isin(scores.index)].reset_index(drop=True)
        if women.empty:
            raise MammokitError("No test woman could be scored by every model.")
        cancer, scores = women["cancer"].to_numpy(bool), scores.loc[women["exam_id"]]
        return women, {name: DetectionReadings(cancer, scores[name].to_numpy()) for name in scores}


def summarise(
    bench: Bench,
    settings: Uncertainty,
    first: Step,
    second: Step,
    best: str,
    priors: dict[str, int],
    explained: tuple[str, pd.DataFrame],
) -> report.Audit:
    women, readings = first.tested()
    pairs = [(best, name, "auc") for name in readings if name != best]
    variants = analyse(Exams(women[[]], women["patient_id"]), readings, settings, pairs)
    density = by_visit(second.cohort, "density")
    scenarios = _judge_scenarios(second, density, priors, settings)
    analysis = Analysis(
        pd.concat([each.metrics for each in (variants, *scenarios[1:])], ignore_index=True),
        pd.concat([each.comparisons for each in (variants, *scenarios)], ignore_index=True),
    )

    steps = {"Step 1": first, "Step 2": second}
    described = [
        characteristics("Step 1", first.women, None),
        characteristics("Step 2", second.women, by_visit(second.cohort, "date")),
    ]
    name, maps = explained
    shares = maps.groupby(["exam_id", "visit"])["share"].sum().groupby("visit").mean()
    tables = {
        "metrics": analysis.metrics[analysis.metrics["metric"].isin(DetectionReadings.BY_SCORE)],
        "comparisons": analysis.comparisons,
        "flow": pd.concat([step.flow.assign(step=key) for key, step in steps.items()]),
        "cohort": pd.concat(described, axis=1).rename_axis("variable").reset_index(),
        "density-transitions": transitions(density),
        "grad-cam": density_in_boxes(maps),
    }
    changes = {row["a"]: row for row in scenarios[0].comparisons.to_dict("records")}
    findings = [*_findings(analysis, best, list(priors), changes), *bench.notes]
    page = report.render(
        "mammokit.studies.longimam",
        "study.html",
        findings=findings,
        tables={key: table.to_dict("records") for key, table in tables.items()},
        figures=lambda *place: _auc(analysis, *place),
        variants=list(readings),
        scenarios=priors,
        best=best,
        changes=changes,
        published=published,
        costs=bench.costs,
        figure=flow_figure(tables["density-transitions"]),
        explained=name,
        shares=shares.to_dict(),
        settings=settings,
        phantom=bench.cohort.is_phantom,
    )
    return report.Audit(findings, page, tables, bench.record("longimam", settings) | {"best": best})


def _judge_scenarios(
    step: Step, density: pd.DataFrame, priors: dict[str, int], settings: Uncertainty
) -> list[Analysis]:
    """Each against the current visit alone; then each in its subgroups, which depend on it."""
    women, readings = step.tested()
    age = pd.Series(np.where(women["age"] < 55, "<55", "55+")).where(women["age"].notna())
    groups = pd.DataFrame({"density": women["density"].map(_DENSE), "age": age})
    others = [name for name in readings if name != _REFERENCE] * (_REFERENCE in readings)
    pairs = [(name, _REFERENCE, "auc") for name in others]
    analyses = [analyse(Exams(women[[]], women["patient_id"]), readings, settings, pairs)]
    for name, own in readings.items():
        factors = groups
        if priors[name]:
            seen = density.loc[women["patient_id"], : priors[name]].reset_index(drop=True)
            steady = pd.Series("no change", women.index).where(seen.notna().all(axis=1))
            factors = groups.assign(
                **{"density change": steady.mask(seen.nunique(axis=1) > 1, "change")}
            )
        exams = Exams(factors.astype("string").fillna(BLANK), women["patient_id"])
        analyses.append(analyse(exams, {name: own}, settings))
    return analyses


def _auc(
    analysis: Analysis, model: str, factor: str = OVERALL, group: str = OVERALL
) -> dict[str, object] | None:
    try:
        return analysis.figures(model, factor, group)["auc"]
    except KeyError:  # No test woman is in that group.
        return None


def _findings(
    analysis: Analysis, best: str, scenarios: list[str], changes: dict[str, dict[str, float]]
) -> list[str]:
    def auc(model: str) -> str:
        return formats.figure(analysis.overall(model)["auc"])

    said = [f"In step 1, {best} had the lowest validation loss. Its test AUC is {auc(best)}."]
    if _REFERENCE in scenarios:
        said.append(f"In step 2, the current visit alone gives {auc(_REFERENCE)}.")
    with_current = [name for name in changes if name.endswith("C")]
    clear = [name for name in with_current if changes[name]["p_adjusted"] < SIGNIFICANCE]
    for name in clear:
        verb = "raise" if changes[name]["difference"] > 0 else "lower"
        said.append(f"Priors {verb} it in {name}, to {auc(name)}.")
    if untested := [name for name in with_current if pd.isna(changes[name]["p_adjusted"])]:
        said.append(f"There are too few women to test what priors add in {', '.join(untested)}.")
    elif with_current and not clear:
        said.append("After correction, no gain or loss from adding priors is beyond chance.")
    if alone := [name for name in scenarios if name.endswith("P")]:
        said.append(
            f"Without the current visit, which is prediction, {alone[-1]} gives {auc(alone[-1])}."
        )
    return said

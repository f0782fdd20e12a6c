"""Five-year risk: a hazard for each year, recalibrated on exams that the network never fitted."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from pydantic import Field, model_validator
from torch import Tensor

from mammokit.audit.risk.readings import RiskReadings
from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import Samples
from mammokit.cohort.schema import BREASTS
from mammokit.core.errors import MammokitError
from mammokit.core.progress import log
from mammokit.core.vocabulary import RISK_YEARS
from mammokit.core.wording import count
from mammokit.models.breasts import by_exam, own_labels
from mammokit.models.network import Network, Outputs, penalty
from mammokit.models.survival import sides, weights
from mammokit.models.survival.heads import HEADS, as_risk
from mammokit.models.survival.recalibration import Curve, fit_hazards, years_followed
from mammokit.models.survival.targets import YEARS, Observed, observe, yearly
from mammokit.models.task import Answered, Calibration, Task
from mammokit.stats.bootstrap import Design, Measure

ONE_BREAST = "only one breast could be scored, and the woman's risk needs both"
_ENOUGH_CANCERS = 30
_ENOUGH_FOLLOWED = 30
_FIGURES = {
    "auc_1": "auc@1",
    "auc_5": "auc@5",
    **{name: f"{name}@5" for name in ("c_harrell", "c_uno", "c_mirai")},
}


class Settings(Task):
    METHODS: ClassVar[tuple[str, ...]] = ("auto", "hazards")
    FIGURES: ClassVar[tuple[str, ...]] = tuple(_FIGURES)
    MUST_CALIBRATE: ClassVar[bool] = True
    LABEL: ClassVar[str] = "time to cancer"
    UNADAPTED: ClassVar[str] = (
        "This model gives a score only, since it has not been calibrated on a screened population. "
        "For risks, adapt it to your own exams with follow-up"
    )

    head: Literal["additive", "softplus", "discrete", "ordinal"] = "discrete"
    auxiliary_weight: float = Field(0.0, ge=0)  # of the loss on each of a network's side outputs
    by_breast: bool = False  # for a network that takes a whole exam and gives each breast a hazard
    raw: bool = False  # whether to add the network's own yearly outputs, as raw_1 and so on
    least_follow_up: float = Field(0.0, ge=0)  # years, for an exam that no cancer follows
    washout: float = Field(0.0, ge=0)  # years: an earlier cancer's exam may train, but not judge
    # For a case-control cohort, one of: its exams' column of sampling weights, or the cancers per
    # woman per year of the population that it was drawn from.
    weight: str | None = None
    incidence: float | None = Field(None, gt=0, le=0.1)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.weight and self.incidence:
            raise ValueError("give weight or incidence, not both")
        if self.by_breast and self.head != "discrete":
            raise ValueError("by_breast needs the discrete head")
        return self

    @property
    def outputs(self) -> int:
        return HEADS[self.head].outputs

    def for_sample(self, weight: str | None, incidence: float | None) -> Self:
        stated = {"weight": weight, "incidence": incidence}
        return self.parse(self.model_dump() | stated, "adapt")

    def labelled(self, cohort: Cohort, samples: pd.DataFrame) -> NDArray[np.bool_]:
        time, event = _follow_up(cohort, samples)
        return (time > 0) | event

    def targets(self, cohort: Cohort, samples: Samples) -> Tensor:
        exam_ids, weight = samples.table["exam_id"], np.ones(len(samples))
        if self.weight:
            weight = weights.stated_weights(cohort, self.weight, exam_ids)
        elif self.incidence:
            weight = weights.incidence_weights(cohort, self.incidence, exam_ids)
        time, event = _follow_up(cohort, samples.table)
        if "side" in samples.table and not self.incidence:  # An incidence sets the level itself.
            is_case = event & (time <= YEARS)
            weight = weight * np.where(is_case, weights.placed_cancer_weight(cohort), 1)
        targets = observe(time, event, weight)
        if self.by_breast:
            return torch.cat([targets, sides.first_side(cohort, exam_ids)], dim=1)
        return targets

    def counted(self, targets: Tensor, *, held_out: bool) -> NDArray[np.bool_]:
        observed = Observed.of(targets)
        least = torch.where(observed.event > 0, self.washout * held_out, self.least_follow_up)
        return (observed.time >= least).numpy()

    def strata(self, targets: Tensor) -> NDArray[np.intp]:
        return Observed.of(targets).is_case.numpy().astype(np.intp)

    def start(self, network: Network, targets: Tensor) -> None:
        observed = Observed.of(targets)
        hazard = observed.is_case.sum().clamp(min=1) / observed.time.clamp(1, YEARS).sum()
        network.last_layer.bias.data.copy_(HEADS[self.head].bias(hazard / (1 + self.by_breast)))

    def loss(self, outputs: Outputs, targets: Tensor) -> Tensor:
        head, observed = HEADS[self.head], Observed.of(targets)
        loss = head.loss(outputs["logits"].float(), yearly(observed))
        if self.auxiliary_weight and "auxiliary" in outputs:
            logits = outputs["auxiliary"].float()
            years = outputs.get("auxiliary_years_before", torch.zeros_like(logits[..., 0]))
            for own, before in zip(logits.unbind(1), years.unbind(1), strict=True):
                loss = loss + self.auxiliary_weight * head.loss(
                    own, yearly(observed.earlier(before))
                )
        if self.by_breast:
            loss = loss + sides.loss(outputs, yearly(observed), targets[:, -2:])
        return loss + penalty(outputs)

    def salience(self, outputs: Outputs) -> Tensor:
        return HEADS[self.head].cumulative(outputs["logits"])[:, -1].log()

    def loss_terms(self, targets: Tensor) -> float:
        return float(HEADS[self.head].terms(yearly(Observed.of(targets))).sum())

    def figures(self, answered: Answered) -> dict[str, float]:
        """Of ranking alone: the level is about to be fitted to these women."""
        observed = Observed.of(answered.targets.double())
        risks = dict(zip(RISK_YEARS, self._cumulative(answered.outputs).T.numpy(), strict=True))
        time, event = observed.time.numpy(), observed.event.numpy() > 0
        design = Design(np.zeros(len(time), np.intp), observed.weight.numpy(), 1)
        readings = RiskReadings(time, event, risks, ranking_only=True)
        measures = readings.measures(np.ones(len(time), bool), design)
        found = {name: measures[key] for name, key in _FIGURES.items()}
        values = {name: each.value(1) for name, each in found.items() if isinstance(each, Measure)}
        return {name: value for name, value in values.items() if np.isfinite(value)}

    def why_uncalibrated(self, cohort: Cohort, targets: Tensor) -> str | None:
        observed = Observed.of(targets)
        if not (self.weight or self.incidence) and weights.is_enriched(cohort):
            return (
                f"{cohort.name} holds more cancers than a screened population does, and neither "
                "`incidence` nor `weight` says by how much"
            )
        years = years_followed(observed)
        if not (years and (observed.is_case & (observed.time <= years)).any()):
            return "calibration needs women with cancer, and others followed for a year or more"
        return None

    def calibrate(
        self,
        members: Sequence[tuple[Network, Answered]],
        method: str,
        seed: int,
        earlier: Calibration | None,
    ) -> dict[str, Any]:
        answered = Answered.join([each for _, each in members])
        observed, samples = Observed.of(answered.targets), answered.samples
        given = self._cumulative(answered.outputs, _published(earlier))
        curve = fit_hazards(given, observed, len(samples) // len(samples.drop_duplicates()))
        cancers, years = (
            samples["patient_id"][observed.is_case.numpy()].nunique(),
            len(curve.slopes),
        )
        if cancers < _ENOUGH_CANCERS:
            log.warning(
                "The level of risk rests on %s with cancer, so it may be off by a factor of %.1f. "
                "`mammokit adapt` refits it on more.",
                *(count(cancers, "woman", "women"), np.exp(2 / np.sqrt(cancers))),
            )
        for year in range(1, years + 1):
            followed = samples["patient_id"][(observed.time >= year).numpy()].nunique()
            if followed < _ENOUGH_FOLLOWED <= cancers:
                log.warning(
                    "With only %s followed for %s, risk_%d and later may be far off.",
                    *(count(followed, "woman", "women"), count(year, "year"), year),
                )
                break
        if years < YEARS:
            log.warning("Nobody is followed for %d years, so risks end at %d.", years + 1, years)
        stated = self.model_dump(include={"weight", "incidence"}, exclude_none=True)
        return curve.model_dump() | stated | {"parameters": 2 * years, "cancers": cancers}

    def columns(
        self, outputs: Outputs, samples: pd.DataFrame, calibration: Calibration | None
    ) -> pd.DataFrame:
        curves = _published(calibration)
        if calibration and calibration[-1].get("method") != "published":
            curves.append(Curve.parse(calibration[-1], "the model's calibration"))
        logits = outputs.get("logits", torch.empty(0, self.outputs))

        def named(name: str, cumulative: Tensor) -> pd.DataFrame:
            names = [f"{name}_{year}" for year in RISK_YEARS]
            values = pd.DataFrame(as_risk(cumulative).numpy())
            return values.reindex(columns=range(YEARS)).set_axis(names, axis=1)

        cumulative = self._cumulative({"logits": logits}, curves)
        raw = named("raw{}", self._cumulative({"logits": logits}))
        parts = [named("risk{}", cumulative) if curves else raw.iloc[:, -1].rename("score{}")]
        if self.by_breast:
            for ending, own in sides.shared_out(cumulative, outputs).items():
                table = named(f"risk{ending}", own)
                parts.append(table if curves else table.iloc[:, -1].rename(f"score{ending}"))
        table = pd.concat([*parts, *[raw] * self.raw], axis=1)
        table = by_exam(table, samples, _either)
        if self.by_breast:  # An ensemble's mean for each breast must still make up her risk.
            hers = _either(*(table.filter(like=ending).to_numpy() for ending in BREASTS))
            table.iloc[:, : hers.shape[1]] = hers
        is_partial = table.iloc[:, 0].isna()
        return table.assign(reason=pd.Series(ONE_BREAST, table.index).where(is_partial))

    def difference(self, exact: pd.DataFrame, other: pd.DataFrame) -> float:
        return float((other / exact - 1).abs().max(axis=None))

    def _cumulative(self, outputs: Outputs, curves: Sequence[Curve] = ()) -> Tensor:
        cumulative = HEADS[self.head].cumulative(outputs["logits"].double())
        for curve in curves:
            cumulative = curve.apply(cumulative)
        return cumulative


def _either(left: Any, right: Any) -> Any:
    return left + right - left * right


def _published(calibration: Calibration | None) -> list[Curve]:
    """Mirai's own calibrator stays beneath ours. Each of ours replaces the one before."""
    records = (each for each in calibration or () if each.get("method") == "published")
    return [Curve.parse(each, "the model's calibration") for each in records]


def _follow_up(
    cohort: Cohort, samples: pd.DataFrame
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each sample's time and event: its breast's if it has a side, else the woman's."""
    time, event = (own_labels(cohort, samples, name) for name in ("time_years", "event"))
    of_women = own_labels(cohort, samples[["exam_id"]], "time_years")
    if np.isnan(time).all() and not np.isnan(of_women).all():
        raise MammokitError(f"The labels of {cohort.name} are not per breast. Set unit=exam.")
    return np.where(np.isnan(event), np.nan, time), (event == 1) & (time >= 0)

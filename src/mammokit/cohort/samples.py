"""What a model is shown. Training and prediction share this one builder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, model_validator

from mammokit.cohort.cohort import Cohort
from mammokit.core.settings import Settings
from mammokit.core.vocabulary import DENSITIES, SIDES, STANDARD_VIEWS
from mammokit.core.wording import count

Kind = Literal["ffdm", "synthetic", "film", "tomosynthesis"]
KINDS = get_args(Kind)
COVARIATES: dict[str, Callable[[pd.DataFrame], pd.Series]] = {
    "age": lambda exams: exams["age"],
    "density": lambda exams: exams["density"].map({each: n for n, each in enumerate(DENSITIES)}),
}
ABSENT = -1
PRIOR_GAP = pd.Timedelta(days=274)  # Nine months: anything closer is a work-up, not a prior.


class Inputs(Settings):
    """A model's needs. `kinds` is in order of preference; `views` must be there for each breast."""

    unit: Literal["image", "breast", "exam"] = "image"
    kinds: tuple[Kind, ...] = Field(("ffdm", "synthetic", "film"), min_length=1)
    views: tuple[Literal["CC", "MLO"], ...] = ()
    priors: int = Field(0, ge=0, le=16)  # at most; each has the `views` too
    all_priors: bool = False  # Fewer will not do.
    current: bool = True  # whether the exam itself is shown, or only its priors
    covariates: tuple[Literal["age", "density"], ...] = ()

    @model_validator(mode="after")
    def _shows_something(self) -> Self:
        if not self.current and not (self.priors and self.all_priors):
            raise ValueError("without the current visit, it needs priors and all_priors")
        return self

    @property
    def most_images(self) -> int:
        """In one sample."""
        return int(_units(self.unit)[0].sum()) * (self.current + self.priors)


@dataclass(frozen=True)
class Samples:
    table: pd.DataFrame  # patient_id, exam_id and, as far as the unit has them, side and view
    images: pd.DataFrame  # the distinct images that `index` points to
    index: NDArray[np.int64]  # [sample, visit, side, view]; visit 0 is the exam itself
    years_before: NDArray[np.float32]  # [sample, visit]; NaN where there is no such visit
    covariates: NDArray[np.float32]  # [sample, covariate]; NaN where unknown
    reasons: pd.Series  # by exam_id, for each exam that gave no sample

    def __len__(self) -> int:
        return len(self.table)

    @property
    def present(self) -> NDArray[np.bool_]:
        return self.index != ABSENT

    @cached_property
    def kinds(self) -> NDArray[np.intp]:
        """Of `images`, into KINDS."""
        return pd.Index(KINDS).get_indexer(self.images["kind"])

    def take(self, rows: NDArray[np.intp]) -> "Samples":
        """These samples, with only the images that they use."""
        used, index = compact(self.index[rows])
        return Samples(
            self.table.iloc[rows].reset_index(drop=True),
            self.images.iloc[used].reset_index(drop=True),
            index,
            self.years_before[rows],
            self.covariates[rows],
            self.reasons,
        )


def compact(index: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The distinct images of an index, and the index renumbered to point into them."""
    used = np.unique(index[index != ABSENT])
    return used, np.where(index == ABSENT, ABSENT, np.searchsorted(used, index))


def build_samples(
    cohort: Cohort, inputs: Inputs, unusable: Mapping[str, str] | None = None
) -> Samples:
    """Samples for every exam. `unusable` maps image ids to reasons; retakes stand in for them."""
    exams, unusable = cohort.exams.reset_index(drop=True), unusable or {}
    exam_row = pd.Index(exams["exam_id"])
    images = _fill_slots(cohort.images, inputs, unusable)
    slots = np.full((len(exams) + 1, 2, 2), ABSENT)  # The extra row is the missing visit.
    place = (
        exam_row.get_indexer(images["exam_id"]),
        pd.Index(SIDES).get_indexer(images["side"]),
        pd.Index(STANDARD_VIEWS).get_indexer(images["view"]),
    )
    slots[place] = np.arange(len(images))

    shown = _units(inputs.unit)  # [unit, side, view]
    present = slots[:-1, None] != ABSENT
    required = shown.any(axis=2, keepdims=True) & np.isin(STANDARD_VIEWS, inputs.views)
    usable = (present & shown).any(axis=(2, 3)) & (present | ~required).all(axis=(2, 3))
    has_views = usable.any(axis=1)
    chains = np.stack([_visits(exams, each, inputs.priors) for each in usable.T], axis=1)
    if inputs.all_priors:
        usable &= chains[:, :, -1] >= 0
    exam, unit = np.nonzero(usable)

    has_images, visits = present.any(axis=(1, 2, 3)), chains[exam, unit]
    dates = np.append(exams["date"].to_numpy("datetime64[D]"), np.datetime64("NaT", "D"))
    years = (dates[visits[:, :1]] - dates[visits]) / np.timedelta64(1, "D") / 365.25
    years[:, 0] = 0

    table = exams.loc[exam, ["patient_id", "exam_id"]].reset_index(drop=True)
    if inputs.unit != "exam":
        table["side"] = np.array(SIDES)[shown.any(axis=2).argmax(axis=1)[unit]]
    if inputs.unit == "image":
        table["view"] = np.array(STANDARD_VIEWS)[shown.any(axis=1).argmax(axis=1)[unit]]
    refused = ~usable.any(axis=1)
    reasons = _no_image_reasons(cohort.images, exam_row[refused & ~has_images], inputs, unusable)
    lacking = _lacking_views(slots[:-1][refused] == ABSENT, inputs.views)
    lacking[has_views[refused]] = (
        f"lacks {count(inputs.priors, 'prior')}: earlier screens with the same views, "
        "at least nine months apart"
    )
    index = np.where(shown[unit][:, None], slots[visits], ABSENT)
    if not inputs.current:
        index[:, 0] = ABSENT
    covariates = pd.DataFrame({n: COVARIATES[n](exams) for n in inputs.covariates}, exams.index)
    samples = Samples(
        table,
        images,
        index,
        years.astype(np.float32),
        covariates.to_numpy(np.float32, na_value=np.nan)[exam],
        reasons.reindex(exam_row[refused]).fillna(lacking.set_axis(exam_row[refused])),
    )
    return samples.take(np.arange(len(samples)))


def _units(unit: str) -> NDArray[np.bool_]:
    """For each sample that an exam can give, the slots that it shows."""
    if unit == "image":
        return np.eye(4, dtype=bool).reshape(4, 2, 2)
    if unit == "breast":
        return np.eye(2, dtype=bool)[:, :, None].repeat(2, axis=2)
    return np.ones((1, 2, 2), bool)


def _fill_slots(images: pd.DataFrame, inputs: Inputs, unusable: Mapping[str, str]) -> pd.DataFrame:
    """One image per exam, side and view, from the kind that covers most of the exam."""
    fit = images["rank"].notna() & images["kind"].isin(inputs.kinds)
    images = images[fit & ~images["image_id"].isin(list(unusable))]
    best = images.sort_values("rank").drop_duplicates(["exam_id", "side", "view", "kind"])
    order = best.assign(
        gaps=-best.groupby(["exam_id", "kind"])["side"].transform("size"),
        preference=best["kind"].map({kind: at for at, kind in enumerate(inputs.kinds)}),
    ).sort_values(["exam_id", "side", "view", "gaps", "preference"])
    return best.loc[order.drop_duplicates(["exam_id", "side", "view"]).index]


def is_screen(exams: pd.DataFrame) -> pd.Series:
    """Where the source does not say, an exam is taken for a screen."""
    return ~exams.get("purpose", pd.Series(index=exams.index)).isin(["diagnostic", "other"])


def _visits(exams: pd.DataFrame, usable: NDArray[np.bool_], priors: int) -> NDArray[np.intp]:
    """[exam, visit] rows of `exams`: itself, then each one's latest usable prior, or -1."""
    visits = [np.arange(len(exams))]
    if priors:
        dated = exams[["patient_id", "date"]].assign(row=visits[0]).dropna()
        dated = dated.sort_values("date", kind="stable")
        can_precede = usable & is_screen(exams).to_numpy(bool)
        matched = pd.merge_asof(
            dated.assign(date=dated["date"] - PRIOR_GAP),
            dated[can_precede[dated["row"]]].rename(columns={"row": "prior"}),
            on="date",
            by="patient_id",
        )
        previous = np.full(len(exams) + 1, -1)
        previous[matched["row"]] = matched["prior"].fillna(-1)
        for _ in range(priors):
            visits.append(previous[visits[-1]])
    return np.stack(visits, axis=1)


def _lacking_views(absent: NDArray[np.bool_], required: tuple[str, ...]) -> pd.Series:
    names = np.array([f"{side}-{view}" for side in SIDES for view in STANDARD_VIEWS])
    lacking = (absent & np.isin(STANDARD_VIEWS, required)).reshape(-1, len(names))
    texts = [f"lacks a required view: {', '.join(names[each])}" for each in lacking]
    return pd.Series(texts, dtype="string")


def why_unusable(images: pd.DataFrame, unusable: Mapping[str, str]) -> pd.Series:
    """Each image's reason, from reading it or from the cohort. A spare retake has none."""
    why = images["image_id"].map(unusable).astype("string")
    return why.fillna(images["reason"].where(images["rank"].isna()))


def _no_image_reasons(
    images: pd.DataFrame, exam_ids: pd.Index, inputs: Inputs, unusable: Mapping[str, str]
) -> pd.Series:
    images = images[images["exam_id"].isin(exam_ids)]
    wrong_kind = images["kind"] + f" images are not among the model's ({', '.join(inputs.kinds)})"
    why = why_unusable(images, unusable).fillna(wrong_kind)
    listed = why.groupby(images["exam_id"]).agg(lambda each: "; ".join(sorted(set(each))))
    return ("no usable view: " + listed.astype("string")).reindex(exam_ids).fillna("no images")

"""What each exam stands for, where a cohort holds more cancers than its population does."""

import numpy as np
import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.core.columns import Table
from mammokit.core.errors import MammokitError
from mammokit.models.survival.targets import YEARS
from mammokit.stats.arrays import Floats

# Five times a screening programme's, and above that of BRCA carriers.
HIGHEST_INCIDENCE = 0.03


def _counted(labels: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each exam's cancers, and its years at risk, within the horizon."""
    time = labels["time_years"]
    cancers = labels["event"].astype(float) * (time <= YEARS)
    return cancers.fillna(0), time.clip(0, YEARS).fillna(0)


def _imaged(cohort: Cohort) -> pd.DataFrame:
    """Labels of exams with images: a population's tables may come with only a sample's images."""
    labels, images = cohort.table("labels"), cohort.images
    return labels[labels["exam_id"].isin(images.loc[images["selected"], "exam_id"])]


def is_enriched(cohort: Cohort) -> bool:
    """By its source's word, or because no screened population has so many cancers."""
    if cohort.is_case_control or cohort.is_phantom:
        return cohort.is_case_control
    cancers, years = _counted(_imaged(cohort))
    return bool(cancers.sum() > HIGHEST_INCIDENCE * years.sum())


def placed_cancer_weight(cohort: Cohort) -> float:
    """Cancers of unknown side leave both breasts unlabelled, so the others stand for them too."""
    labels = _imaged(cohort)
    cancers, _ = _counted(labels)
    placed = cancers[labels[["event_left", "event_right"]].notna().any(axis=1)].sum()
    return float(cancers.sum() / placed) if placed else 1.0


def stated_weights(cohort: Cohort, column: str, exam_ids: pd.Series) -> Floats:
    exams = cohort.exams[cohort.exams["exam_id"].isin(exam_ids)]
    table = Table(exams, f"the exams of {cohort.name}")
    table.require([column])
    weights = table.number(column)
    table.refuse(~(weights > 0).fillna(False), column, "Every exam needs a weight above 0.")
    return weights.set_axis(exams["exam_id"])[exam_ids].to_numpy(float)


def incidence_weights(cohort: Cohort, incidence: float, exam_ids: pd.Series) -> Floats:
    """Women who never have cancer count so many times that these exams have this yearly rate."""
    labels = cohort.table("labels").set_index("exam_id")
    is_case = labels["event"].fillna(0).groupby(labels["patient_id"]).transform("max") > 0
    used = exam_ids.unique()
    is_case, (cancers, years) = is_case[used].astype(bool), _counted(labels.loc[used])
    needed, of_controls = cancers.sum() / incidence - years[is_case].sum(), years[~is_case].sum()
    if not cancers.any():
        return np.ones(len(exam_ids))
    if needed <= 0 or not of_controls:
        raise MammokitError(
            f"No weighting of {cohort.name} gives an incidence of {incidence:g}. It is cancers per "
            "woman per year, such as 0.005, and needs women without cancer."
        )
    return np.where(is_case[exam_ids], 1, needed / of_controls)

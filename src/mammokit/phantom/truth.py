"""What is true of each screen, worked out from the simulation and never from the tables."""

import numpy as np
import pandas as pd

from mammokit.cohort.labels.settings import DAYS_IN_YEAR
from mammokit.core.vocabulary import RISK_YEARS
from mammokit.phantom.population import dense_share
from mammokit.phantom.programme import Programme


def truth_table(programme: Programme) -> pd.DataFrame:
    screens, disease = programme.screens, programme.disease

    def years_to(day: pd.Series) -> pd.Series:
        return (day - screens["date"]).dt.days / DAYS_IN_YEAR

    women = screens.groupby("row")
    event, to_cancer = women["cancer"].transform("any"), years_to(screens["diagnosed"])
    truth = screens[["patient_id", "exam_id", "density", "outcome"]].assign(
        event=event.astype(int),
        time_years=to_cancer.where(event, years_to(women["date"].transform("last")) + 1),
        years_to_cancer=to_cancer.where(to_cancer <= max(RISK_YEARS)),
        cancer_side=screens["cancer_side"].where(event | (to_cancer <= max(RISK_YEARS))),
        dense_share=dense_share(screens["denseness"]).round(4),
    )
    breasts = {
        "dense_share": dense_share(disease.breasts).round(4),
        "lesion": disease.lesion.in_breasts(),
        "change": disease.change.in_breasts(),
        "hazard": disease.hazards.round(6),
    }
    for name, values in breasts.items():
        truth[[f"{name}_left", f"{name}_right"]] = programme.of_screens(values)
    for name, priors in (("oracle", True), ("oracle_current", False)):
        risks = np.round(programme.oracle(priors=priors), 6)
        truth[[f"{name}_{year}" for year in RISK_YEARS]] = risks
    return truth

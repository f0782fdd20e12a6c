"""How much the mere pattern of a woman's images says of her outcome, with no pixel seen."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import KINDS, Inputs, build_samples
from mammokit.core.vocabulary import RISK_YEARS
from mammokit.stats.arrays import Floats
from mammokit.studies.risks import followed

ANY_IMAGE = Inputs(unit="exam", kinds=KINDS, priors=16)
_MOST_COUNTED = 5


def patterns(cohort: Cohort) -> pd.DataFrame:
    """By the id of each exam that has a usable image: which views and visits it has."""
    samples = build_samples(cohort, ANY_IMAGE)
    present, gap = samples.present, samples.years_before[:, 1]
    priors, current = present[:, 1:].any(axis=(2, 3)).sum(axis=1), present[:, 0].reshape(-1, 4)
    table = {
        "priors": priors,
        "views": current @ (1 << np.arange(4)),
        "breasts": present[:, 0].any(axis=2).sum(axis=1),
        "priors_lack_views": present[:, 1:].sum(axis=(1, 2, 3)) < 4 * priors,
        "years_since_prior": np.nan_to_num(gap).round(),
        "kind": samples.kinds[samples.index[:, 0].max(axis=(1, 2))],
    }
    return pd.DataFrame(table, samples.table["exam_id"])


def pattern_scores(train: Cohort, judged: pd.DataFrame) -> pd.DataFrame:
    """A ridge Poisson regression of the training women's cancers on their patterns."""
    known = followed(train).join(learned := patterns(train), on="exam_id", how="inner")
    both = pd.concat([known[learned.columns], judged]).astype(int)
    counts = ["priors", "years_since_prior"]
    both[counts] = both[counts].clip(upper=_MOST_COUNTED)
    x, new = np.split(pd.get_dummies(both.astype("category")).to_numpy(float), [len(known)])
    time, last = known["time_years"].to_numpy(float), RISK_YEARS[-1]
    cancers = known["event"].to_numpy(float) * (time <= last)
    expected = time.clip(0, last) * cancers.sum() / max(1, time.clip(0, last).sum())

    def objective(weights: Floats) -> tuple[float, Floats]:
        fitted = expected * np.exp(linear := x @ weights)
        loss = fitted.sum() - cancers @ linear + weights @ weights / 2
        return loss, x.T @ (fitted - cancers) + weights

    weights = minimize(objective, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
    return pd.DataFrame({"score": (new @ weights).round(9)}, judged.index)

"""A simulated product's scores and risks, with gaps planted for an audit to find.

It sees cancers worse in dense breasts and when they are in situ, and scores the normal exams of
women of 75 and over higher. Nothing else differs between groups.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

from mammokit.core.vocabulary import DENSITIES, RISK_YEARS, SIDES, STANDARD_VIEWS
from mammokit.phantom.programme import Programme

_VIEWS = list(product(SIDES, STANDARD_VIEWS))
_FAILING = 0.004


def vendor_table(programme: Programme) -> pd.DataFrame:
    """A score for each view, and the exam's risks on each of its rows."""
    screens = programme.screens
    density = pd.Index(DENSITIES).get_indexer(screens["density"])
    signal = screens["cancer"] * (3.7 - 0.5 * density - 0.8 * screens["in_situ"])
    look = programme.draws.normal("look")[screens["row"]]  # what makes her exams alike
    shared = 0.5 * screens["plain"] + 0.5 * look + 0.35 * (screens["age"] >= 75)
    shared += 0.55 * programme.normal("exam noise")
    views = [shared + signal * screens["cancer_side"].isin([side]) for side, _ in _VIEWS]
    latent = np.transpose(views) + 0.45 * programme.normal("view noise", len(_VIEWS))
    scores = expit(1.6 * latent - 4.9).round(4)
    scores[programme.uniform("fails") < _FAILING] = np.nan

    suspicion = 0.2 * expit(2.5 * (latent.max(axis=1) - 2.9))
    guess = programme.oracle(priors=False) * np.exp(0.8 * programme.normal("guess") - 0.9)[:, None]
    risks = np.round(-np.expm1(-suspicion[:, None] - guess), 5)
    table = pd.DataFrame(
        {
            "Accession": screens["exam_id"].array.repeat(len(_VIEWS)),
            "View": np.tile([side + view for side, view in _VIEWS], len(screens)),
            "Score": scores.ravel(),
        }
    )
    table[[f"Risk {year}" for year in RISK_YEARS]] = risks.repeat(len(_VIEWS), axis=0)
    return table

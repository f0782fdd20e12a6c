"""For a model that takes any history: how a woman's risk moved, and which images drove it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mammokit.cohort.samples import ABSENT, Samples
from mammokit.core.vocabulary import RISK_YEARS, SIDES

HEADLINES = (*(f"risk_{year}" for year in reversed(RISK_YEARS)), "score")


def headline(answers: pd.DataFrame) -> str:
    """The longest risk that the model gives, or else its score."""
    given = [name for name in HEADLINES if name in answers]
    return next((name for name in given if answers[name].notna().any()), given[0])


def _exam_ids(samples: Samples) -> pd.DataFrame:
    """[sample, visit]. NA where there is no such visit."""
    ids = np.array([*samples.images["exam_id"], None], object)
    return pd.DataFrame(
        ids[samples.index.max(axis=(2, 3))], samples.table["exam_id"], dtype="string"
    )


def trend(samples: Samples, answers: pd.DataFrame) -> pd.DataFrame:
    """By exam id. The previous risk is the one that she had then, from what was known then."""
    visits, name = _exam_ids(samples), headline(answers)
    previous = visits[1].map(answers[name]).astype(float)
    return pd.DataFrame(
        {
            "n_priors": (visits.count(axis=1) - 1).astype("Int64"),
            "previous_exam_id": visits[1],
            "years_since_previous": samples.years_before[:, 1].astype(float).round(2),
            f"previous_{name}": previous,
            f"change_in_{name}": answers[name].reindex(visits.index) - previous,
        }
    )


def without_each_breast(samples: Samples) -> tuple[Samples, pd.DataFrame]:
    """A sample for each breast at each visit, which lacks those images; and which they were."""
    sample, visit, side = np.nonzero(samples.present.any(axis=3))
    index, rows = samples.index[sample], np.arange(len(sample))
    index[rows, visit, side] = ABSENT
    rows = rows[(index[:, 0] != ABSENT).any(axis=(1, 2))]  # No model learned from priors alone.
    fewer = replace(
        samples,
        table=pd.DataFrame({"exam_id": rows}),
        index=index[rows],
        years_before=samples.years_before[sample[rows]],
        covariates=samples.covariates[sample[rows]],
    )
    return fewer, pd.DataFrame(
        {
            "exam_id": samples.table["exam_id"].array[sample],
            "visit": visit,
            "visit_exam_id": _exam_ids(samples).to_numpy()[sample, visit],
            "years_before": samples.years_before[sample, visit].astype(float).round(2),
            "side": np.array(SIDES)[side],
        }
    )


def drivers(left_out: pd.DataFrame, without: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Each exam's visits and breasts, from the one that raises her risk most."""
    name = headline(answers)
    table = left_out.assign(**{name: left_out["exam_id"].map(answers[name]).astype(float)})
    table[f"{name}_without"] = without[name]
    table["effect"] = table[name] - table[f"{name}_without"]
    return table.sort_values(["exam_id", "effect"], ascending=[True, False], kind="stable")

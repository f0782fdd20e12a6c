"""How near each way of ending follow-up comes to the true risk of cancer after a first screen.

Cancer comes at a constant rate, whether or not she attends, and ends her screening. After each
screen some women drop out. Every diagnosis is on record, even long after her last screen.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml
from statsmodels.duration.survfunc import SurvfuncRight

from mammokit import api

WOMEN, HAZARD, DROP_OUT = 200_000, 0.006, 0.15  # a year, and after each screen
START, END = np.datetime64("2010-01-01"), np.datetime64("2019-12-31")
ENTRY_DAYS, ROUNDS = 4 * 365, 12
YEARS = np.arange(1, 6)
# The fewest and the most days between screens.
PROGRAMMES = {"on time": (335, 365), "late": (365, 485)}
WAYS = {
    "one-rule, registry": {"registry_complete": str(END)},
    "one-rule, no registry": {},
    "last-exam": {"follow_up": "last-exam"},
}


def simulate(women, hazard, gaps):
    random = np.random.default_rng(0)
    entry = START + random.integers(ENTRY_DAYS, size=women)
    diagnosis = entry + np.ceil(random.exponential(365.25 / hazard, women)).astype(int)
    stays = np.arange(ROUNDS) < random.geometric(DROP_OUT, women)[:, None]
    steps = random.integers(*gaps, (women, ROUNDS), endpoint=True)
    due = entry[:, None] + (steps.cumsum(axis=1) - steps)
    woman, number = np.nonzero(stays & (due < diagnosis[:, None]) & (due <= END))
    exams = pd.DataFrame({"patient_id": woman, "date": due[woman, number], "purpose": "screening"})
    exams["accession"] = [f"{w}-{n}" for w, n in zip(woman, number, strict=True)]
    (cases,) = np.nonzero(diagnosis <= END)
    diagnoses = pd.DataFrame({"patient_id": cases, "date": diagnosis[cases]})
    return {"exams": exams, "diagnoses": diagnoses}


def imported(tables, folder):
    mapping = {"data_end": str(END), "registry_complete": "unknown"}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
        mapping[name] = {"file": f"{name}.csv", "columns": {each: each for each in table}}
    (folder / "mapping.yaml").write_text(yaml.safe_dump(mapping))
    return api.import_dataset("tables", folder, out=folder / "cohort")


def risks(gaps, women=WOMEN, hazard=HAZARD):
    """By year: the true risk, and each way's Kaplan-Meier estimate of it."""
    found = {"true": 1 - np.exp(-hazard * YEARS)}
    with TemporaryDirectory() as folder:
        cohort = imported(simulate(women, hazard, gaps), Path(folder))
        for way, settings in WAYS.items():
            labels = api.label(cohort, settings=settings)
            first = labels[labels["exam_id"].str.endswith("-0")]
            curve = SurvfuncRight(first["time_years"].to_numpy(), first["event"].to_numpy(int))
            found[way] = 1 - curve.surv_prob[curve.surv_times.searchsorted(YEARS, "right") - 1]
    return pd.DataFrame(found, pd.Index(YEARS, name="year"))


if __name__ == "__main__":
    for name, gaps in PROGRAMMES.items():
        table = risks(gaps)
        errors = table[list(WAYS)].div(table["true"], axis=0) - 1
        shown = table.map("{:.2%}".format)
        shown[list(WAYS)] += errors.map(" ({:+.0%})".format)
        print(f"Screens {name}, {gaps[0]} to {gaps[1]} days apart:\n{shown.to_string()}\n")

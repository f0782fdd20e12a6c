"""A made-up screening programme, as its reporting system, registry and AI vendor would export it.

The vendor's model sees cancers worse in dense breasts and when they are in situ, and scores older
women's normal exams higher. Nothing else differs between groups.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from mammokit.core.table_output import write_table

_START, _DAYS, _VISITS = np.datetime64("2015-01-01"), 3286, 9  # to the end of 2023
_RACES = {"White": 0.45, "Black": 0.42, "Asian": 0.08, "Other": 0.05}
_FINDINGS = {
    "mass, oval": (0.25, 0.08),  # Its share of false alarms, and of cancers.
    "mass, irregular": (0.05, 0.3),
    "asymmetry": (0.48, 0.2),
    "distortion": (0.07, 0.12),
    "calcifications, amorphous": (0.12, 0.12),
    "calcifications, pleomorphic": (0.03, 0.18),
}
_VIEWS = ("LCC", "LMLO", "RCC", "RMLO")


def write_exports(folder: Path, women: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    people = _women(women, random)
    screens = _screens(people, random)
    screens["accession"] = "PH" + pd.Series(range(len(screens))).astype(str).str.zfill(8)
    write_table(_reports(screens, random), folder / "reports.csv")
    write_table(_registry(people, screens), folder / "registry.csv")
    write_table(_vendor(screens, random), folder / "vendor.csv")
    for name in ("mapping.yaml", "claims.csv"):
        shutil.copy(Path(__file__).with_name("export_files") / name, folder)


def _women(size: int, random: np.random.Generator) -> pd.DataFrame:
    age = random.uniform(40, 78, size)
    density = np.searchsorted([-1.25, 0.05, 1.5], random.normal((57 - age) / 30, 1))
    hazard = 0.006 * np.exp(
        0.025 * (age - 58) + 0.25 * (density - 1.5) + random.normal(0, 0.5, size)
    )
    entry = random.integers(5 * 365, size=size)
    shows = entry + 365.25 * (random.exponential(1 / hazard) - 3)  # when it can first be seen
    return pd.DataFrame(
        {
            "woman": "W" + pd.Series(range(size)).astype(str).str.zfill(7),
            "age": age,
            "density": density,
            "race": random.choice(list(_RACES), size, p=list(_RACES.values())),
            "hispanic": random.random(size) < 0.07,
            "hazard": hazard,
            "entry": entry,
            "shows": shows,
            "felt": np.ceil(shows + 365.25 * random.exponential(2.5, size)),
            "side": random.choice(["L", "R"], size),
            "in_situ": random.random(size) < 0.28,
            "look": random.normal(size=size),  # what makes her exams alike
        }
    )


def _screens(people: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    gaps = random.integers(340, 430, (len(people), _VISITS)) * (np.arange(_VISITS) > 0)
    days = people["entry"].to_numpy()[:, None] + gaps.cumsum(axis=1)
    comes = np.arange(_VISITS) < random.geometric(0.25, len(people))[:, None]
    woman, visit = np.nonzero(
        comes & (days < np.minimum(_DAYS, people["felt"].to_numpy()[:, None]))
    )
    screens = people.iloc[woman].reset_index(drop=True).assign(day=days[woman, visit])
    screens["age"] += (screens["day"] - screens["entry"]) / 365.25
    screens["cancer"] = screens["day"] >= screens["shows"]
    screens["plain"] = random.normal(size=len(screens))  # how plainly it shows, to any reader
    seen = screens["cancer"] * (3.2 - 0.25 * screens["density"]) + 0.6 * screens["plain"]
    screens["recalled"] = seen + random.normal(0, 0.8, len(screens)) > 1.35
    screens["found"] = screens["cancer"] & screens["recalled"]
    is_after = screens["found"].groupby(screens["woman"]).cumsum() > screens["found"]
    return screens[~is_after].reset_index(drop=True)


def _date(days: pd.Series) -> np.ndarray:
    return np.datetime_as_string(_START + days.to_numpy(np.int64))


def _reports(screens: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    size, recalled, found = len(screens), screens["recalled"], screens["found"]
    of_alarm, of_cancer = (
        random.choice(list(_FINDINGS), size, p=p) for p in np.transpose(list(_FINDINGS.values()))
    )
    rows = pd.DataFrame(
        {
            "MRN": screens["woman"],
            "Accession": screens["accession"],
            "Date": _date(screens["day"]),
            "Exam": "Screening",
            "Age": screens["age"].astype(int),
            "Race": screens["race"],
            "Ethnicity": np.where(screens["hispanic"], "Hispanic", "Not Hispanic"),
            "Density": np.array(list("ABCD"))[screens["density"]],
            "Unit": random.choice(["Room 1", "Room 2", "Van"], size, p=[0.5, 0.35, 0.15]),
            "Side": screens["side"].where(recalled),
            "BI-RADS": np.where(recalled, 0, 1),
            "Finding": pd.Series(np.where(found, of_cancer, of_alarm)).where(recalled),
        }
    )
    is_biopsied = ~found & (random.random(size) < 0.12 + 0.06 * screens["plain"])
    work_ups = rows.assign(
        Accession=rows["Accession"] + "D",
        Date=_date(screens["day"] + 10),
        Exam="Diagnostic",
        Biopsy=pd.Series("benign", rows.index).where(is_biopsied),
        **{"BI-RADS": np.where(found | is_biopsied, 4, 2)},
    )
    return pd.concat([rows, work_ups[recalled]]).sort_values(["Date", "Accession"])


def _registry(people: pd.DataFrame, screens: pd.DataFrame) -> pd.DataFrame:
    found = screens[screens["found"]].set_index("woman")["day"] + 21
    day = people["woman"].map(found).fillna(people["felt"])
    cases = people[(day <= _DAYS) & (day > people["entry"])]
    codes = np.where(cases["in_situ"], "D05.1", "C50.9")
    return pd.DataFrame(
        {
            "MRN": cases["woman"],
            "Diagnosed": _date(day[cases.index]),
            "Side": cases["side"],
            "ICD-10": codes,
        }
    )


def _vendor(screens: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """A score for each image, and the exam's risks on each of its rows."""
    size = len(screens)
    signal = screens["cancer"] * (3.7 - 0.5 * screens["density"] - 0.8 * screens["in_situ"])
    shared = 0.5 * screens["plain"] + 0.5 * screens["look"] + 0.35 * (screens["age"] >= 75)
    shared += random.normal(0, 0.55, size)
    images = [
        shared + signal * (screens["side"] == view[0]) + random.normal(0, 0.45, size)
        for view in _VIEWS
    ]
    suspicion = 0.2 * expit(2.5 * (np.max(images, axis=0) - 2.9))
    risks = {
        f"Risk {year}": np.round(-np.expm1(-suspicion - 0.8 * screens["hazard"] * (year - 0.7)), 5)
        for year in range(1, 6)
    }
    has_failed = random.random(size) < 0.004
    parts = [
        pd.DataFrame(
            {
                "Accession": screens["accession"],
                "View": view,
                "Score": expit(1.6 * latent - 4.9).round(4).mask(has_failed),
                **risks,
            }
        )
        for view, latent in zip(_VIEWS, images, strict=True)
    ]
    return pd.concat(parts).sort_index(kind="stable")

"""A screening programme as it truly ran: every screen, its reading, and what came of it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from mammokit.cohort.labels import verdict
from mammokit.core.vocabulary import DENSITIES, SIDES
from mammokit.phantom import population, rounds
from mammokit.phantom.disease import Disease
from mammokit.phantom.draws import Draws
from mammokit.phantom.rounds import MOST_VISITS, ROUNDS, START
from mammokit.phantom.scenarios import Scenario
from mammokit.stats.arrays import Floats, Integers

# What a radiologist reports: its share of false alarms, and of cancers.
FINDINGS = {
    "mass, oval": (0.25, 0.08),
    "mass, irregular": (0.05, 0.3),
    "asymmetry": (0.48, 0.2),
    "distortion": (0.07, 0.12),
    "calcifications, amorphous": (0.12, 0.12),
    "calcifications, pleomorphic": (0.03, 0.18),
}
_WORK_UP_DAYS, _BIOPSY_DAYS = 9, 21  # after a false alarm


@dataclass(frozen=True)
class Programme:
    draws: Draws
    disease: Disease
    women: pd.DataFrame  # with `diagnosed`, `cancer_side` and `in_situ`
    screens: pd.DataFrame  # `row` is her place in `women`, and `visit` counts from 0

    def of_screens(self, values: Floats | Integers) -> np.ndarray:
        """From [woman, visit, ...] to [screen, ...]."""
        return values[self.screens["row"], self.screens["visit"]]

    def uniform(self, name: str, *shape: int) -> Floats:
        return self.of_screens(self.draws.uniform(name, MOST_VISITS, *shape))

    def normal(self, name: str, *shape: int) -> Floats:
        return self.of_screens(self.draws.normal(name, MOST_VISITS, *shape))

    def choice(self, name: str, chances: dict[str, float]) -> pd.Series:
        drawn = self.draws.choice(name, list(chances.values()), MOST_VISITS)
        return pd.Series(pd.Series(list(chances)).array[self.of_screens(drawn)])

    def oracle(self, *, priors: bool) -> Floats:
        row, visit = self.screens[["row", "visit"]].to_numpy().T
        return self.disease.oracle(row, visit, priors=priors)


def run_programme(scenario: Scenario, draws: Draws, most_visits: int) -> Programme:
    women, days = population.draw_women(draws), rounds.draw_days(draws)
    disease = Disease(scenario, women, draws)
    detected, delay = rounds.draw_diagnosis(draws)
    has_cancer = disease.cancer_round < ROUNDS
    diagnosed = days[np.arange(len(women)), disease.cancer_round * has_cancer] + delay
    women["diagnosed"] = pd.Series(START + diagnosed).where(has_cancer)
    women["cancer_side"] = pd.Series(SIDES).array[disease.cancer_side]
    women["in_situ"] = draws.uniform("in situ") < 0.28

    visits = np.minimum(rounds.draw_visits(draws, days, most_visits), disease.cancer_round + 1)
    row, visit = np.nonzero(np.arange(ROUNDS) < visits[:, None])
    screens = women.iloc[row].reset_index(drop=True).assign(row=row, visit=visit)
    number = pd.Series(visit + 1).astype("string")
    screens["exam_id"] = screens["patient_id"].str.removeprefix("PH") + "-" + number
    screens["date"] = START + days[row, visit]
    screens["age"] += (days[row, visit] - days[row, 0]) / 365.25
    screens["denseness"] = disease.denseness[row, visit]
    screens["is_last"] = visit == visits[row] - 1
    screens["cancer"] = visit == disease.cancer_round[row]
    screens["detected"] = screens["cancer"] & detected[row]

    programme = Programme(draws, disease, women, screens)
    _image_and_read(programme)
    _work_up(programme)
    return programme


def _image_and_read(programme: Programme) -> None:
    screens, letters = programme.screens, pd.Series(DENSITIES).array
    screens["density"] = letters[np.searchsorted(population.TRUE_THRESHOLDS, screens["denseness"])]
    error, reading = programme.normal("reader"), np.zeros(len(screens), np.intp)
    for name, site in population.SITES.items():
        perceived = screens["denseness"] + site.reader_noise * error
        reading += np.searchsorted(site.thresholds, perceived) * screens["site"].isin([name])
    screens["reading"] = letters[np.asarray(reading)]
    own = screens["site"].map({name: site.vendor for name, site in population.SITES.items()})
    screens["vendor"] = own.mask(programme.uniform("van") < population.VAN_SHARE, population.VAN)


def _work_up(programme: Programme) -> None:
    """Every recall and every interval cancer has one diagnostic exam, and perhaps a biopsy."""
    screens = programme.screens
    cancer, detected = screens["cancer"], screens["detected"]
    # How suspicious it looks, to a radiologist and to a vendor's model alike.
    screens["plain"] = programme.normal("plain") + np.where(detected, 0.2, -0.9) * cancer
    alarm = ~cancer & (0.6 * screens["plain"] + 0.8 * programme.normal("recall") > 1.35)
    benign = alarm & (programme.uniform("biopsy") < 0.12 + 0.06 * screens["plain"])
    screens["recalled"] = alarm | detected

    of_alarm, of_cancer = (
        programme.choice("finding", {name: shares[at] for name, shares in FINDINGS.items()})
        for at in (0, 1)
    )
    side = programme.choice("alarm side", dict.fromkeys(SIDES, 0.5))
    screens["finding"] = of_cancer.where(cancer, of_alarm.where(alarm))
    screens["side"] = screens["cancer_side"].where(cancer, side.where(alarm))
    # Not pd.Timedelta: in pandas 2 it changes the dates' unit, and joining them then warns.
    for column, before, after in (("work_up", 5, _WORK_UP_DAYS), ("biopsy", 0, _BIOPSY_DAYS)):
        of_alarms = screens["date"] + np.timedelta64(after, "D")
        screens[column] = of_alarms.mask(cancer, screens["diagnosed"] - np.timedelta64(before, "D"))
    screens["work_up"] = screens["work_up"].where(cancer | alarm)
    screens["biopsy"] = screens["biopsy"].where(cancer | benign)
    outcomes = {
        verdict.DETECTED: detected,
        verdict.INTERVAL: cancer,
        verdict.BENIGN: benign,
        verdict.CLEARED: alarm,
        verdict.NEGATIVE: ~screens["is_last"],
    }
    # No record can show that her last screen was rightly negative.
    screens["outcome"] = np.select(list(outcomes.values()), list(outcomes), verdict.EXCLUDED)

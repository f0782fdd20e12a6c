"""Signs in the images, the hazard that they carry, the cancers that follow, and the oracles.

A cancer has three independent causes: the background, which density and asymmetry scale, a lesion,
and a change. So a woman's chance of staying well is a product, and the oracles are exact.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from mammokit.phantom.draws import Draws
from mammokit.phantom.rounds import ROUNDS, ROUNDS_AHEAD, diagnosed_by_year
from mammokit.phantom.scenarios import Course, Scenario
from mammokit.stats.arrays import Flags, Floats, Integers


@dataclass(frozen=True)
class Sign:
    side: Integers  # [woman], into SIDES
    stage: Integers  # [woman, round]
    strikes: Flags  # [woman, round]

    def in_breasts(self) -> Integers:
        """[woman, round, side] stages."""
        return self.stage[:, :, None] * (self.side[:, None, None] == np.arange(2))


def _draw_sign(name: str, course: Course, draws: Draws) -> Sign:
    stages, strikes = [draws.choice(name, course.prevalence)], []
    for at in range(ROUNDS):
        hazard = course.stage_hazards[stages[-1]]
        strikes.append(draws.uniform(f"{name} strikes {at}") < -np.expm1(-hazard))
        # A harmless sign starts afresh instead, so that late visits look like early ones.
        chances = np.where(strikes[-1][:, None], course.prevalence, course.moves[stages[-1]])
        stages.append(draws.choice(f"{name} moves {at}", chances))
    side = draws.choice(f"{name} side", [0.5, 0.5])
    return Sign(side, np.transpose(stages[:-1]), np.transpose(strikes))


class Disease:
    """Arrays are [woman, round] or [woman, round, side]."""

    def __init__(self, scenario: Scenario, women: pd.DataFrame, draws: Draws) -> None:
        self.lesion = _draw_sign("lesion", scenario.lesion, draws)
        self.change = _draw_sign("change", scenario.change, draws)
        self.patches = _draw_patches(self.change, draws)
        imbalance = women["imbalance"].to_numpy()[:, None, None] * np.array([1, -1])
        falls = scenario.involution * np.arange(ROUNDS)
        self.denseness = women["denseness"].to_numpy()[:, None] - falls
        self.breasts = self.denseness[:, :, None] + scenario.asymmetry.spread * imbalance

        acting = Scenario(background=scenario.background) if scenario.harmless else scenario
        self._causes = [
            (course, sign)
            for course, sign in ((acting.lesion, self.lesion), (acting.change, self.change))
            if course.hazards
        ]
        tilt = acting.asymmetry.effect * imbalance  # The denser breast bears most of the excess.
        ratio = np.exp(acting.density * self.denseness[:, :, None] + np.abs(tilt))
        self._background = acting.background * ratio * expit(tilt)
        self.hazards = self._background + sum(
            course.stage_hazards[sign.in_breasts()] for course, sign in self._causes
        )
        self.cancer_round, self.cancer_side = self._first_cancer(draws)

    def _first_cancer(self, draws: Draws) -> tuple[Integers, Integers]:
        """The round is `ROUNDS` if she has none."""
        hazard = self._background.sum(axis=2)
        strikes = draws.uniform("background", ROUNDS) < -np.expm1(-hazard)
        is_right = draws.uniform("side")[:, None] * hazard > self._background[:, :, 0]
        sides = is_right.astype(np.intp)
        for _, sign in self._causes:
            strikes, sides = (
                strikes | sign.strikes,
                np.where(sign.strikes, sign.side[:, None], sides),
            )
        first = strikes.argmax(axis=1)
        return np.where(strikes.any(axis=1), first, ROUNDS), sides[np.arange(len(first)), first]

    def oracle(self, woman: Integers, visit: Integers, *, priors: bool) -> Floats:
        """[screen, year] risks, given all that her images show."""
        ahead = visit[:, None] + np.arange(ROUNDS_AHEAD)
        well = np.exp(-self._background.sum(axis=2)[woman[:, None], ahead].cumsum(axis=1))
        for course, sign in self._causes:
            by_stage = course.survival(ROUNDS_AHEAD)
            shows = (sign is self.lesion) | (priors & (visit > 0))
            known = by_stage[sign.stage[woman, visit]]
            well *= np.where(shows[:, None], known, course.prevalence @ by_stage)
        return -np.diff(well, axis=1, prepend=1) @ diagnosed_by_year()


def _draw_patches(change: Sign, draws: Draws) -> Floats:
    """The strength of each breast's patch, which a change moves by at least 0.35 every round.

    It wraps around from 1 to 0, so at any one visit it is uniform, changing or not.
    """
    steps = 0.35 + 0.3 * draws.uniform("patch steps", ROUNDS, 1)
    return (draws.uniform("patch", 1, 2) + (steps * change.in_breasts()).cumsum(axis=1)) % 1

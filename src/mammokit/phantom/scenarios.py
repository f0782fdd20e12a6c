"""Named worlds: which signs appear in the images, and what each does to the hazard."""

from pathlib import Path

import numpy as np

from mammokit.core.errors import unknown
from mammokit.core.settings import Settings, read_yaml
from mammokit.stats.arrays import Floats


class Asymmetry(Settings):
    spread: float = 0  # the SD of each breast's denseness about the woman's
    effect: float = 0  # the log hazard ratio per SD, in either direction


class Course(Settings):
    """A sign that begins by chance and moves through stages. Stage 0 is its absence."""

    onset: float = 0
    progression: float = 0  # the chance of moving on by a stage
    hazards: tuple[float, ...] = ()  # of each stage from 1

    @property
    def stage_hazards(self) -> Floats:
        return np.array([0, *self.hazards], float)

    @property
    def moves(self) -> Floats:
        """[stage, next round's stage], if it has caused no cancer."""
        onward = np.array([self.onset, *[self.progression] * len(self.hazards)])[:-1]
        return np.diag(np.append(1 - onward, 1)) + np.diag(onward, 1)

    @property
    def harmless_moves(self) -> Floats:
        """The chance of making each move without a cancer."""
        return np.exp(-self.stage_hazards)[:, None] * self.moves

    @property
    def prevalence(self) -> Floats:
        """The stages' shares that stay the same among women who are still free of cancer."""
        values, vectors = np.linalg.eig(self.harmless_moves.T)
        steady = np.abs(vectors[:, values.real.argmax()])
        return steady / steady.sum()

    def survival(self, rounds: int) -> Floats:
        """[stage, round]: the chance that it has caused no cancer by the end of each round."""
        powers = (np.linalg.matrix_power(self.harmless_moves, n + 1) for n in range(rounds))
        return np.transpose([power.sum(axis=1) for power in powers])


class Scenario(Settings):
    height: int = 128
    involution: float = 0  # how far denseness falls in a round
    background: float  # the hazard at average density, with no other sign
    density: float = 0  # the log hazard ratio per SD of denseness
    asymmetry: Asymmetry = Asymmetry()
    lesion: Course = Course()
    change: Course = Course()
    harmless: bool = False  # The signs are drawn, but the hazard is `background` for everyone.


SCENARIOS = {
    name: Scenario.model_validate(values)
    for name, values in read_yaml(Path(__file__).with_suffix(".yaml")).items()
}


def find_scenario(name: str) -> Scenario:
    if name not in SCENARIOS:
        raise unknown("scenario", name, SCENARIOS)
    return SCENARIOS[name]

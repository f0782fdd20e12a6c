"""The six models of the paper's Table 2, with its AUCs for years 1 to 5."""

from typing import NamedTuple


class Variant(NamedTuple):
    token: str
    statistics: int
    published: tuple[float, ...]

    @property
    def title(self) -> str:
        names = ("mean", "SD", "min", "max")[: self.statistics]
        return f"{self.token.replace('cls', 'CLS')}: {', '.join(names)}"


VARIANTS = {
    "model-1": Variant("patch", 1, (0.6682, 0.7082, 0.7495, 0.7775, 0.7941)),
    "model-2": Variant("patch", 2, (0.6663, 0.7063, 0.7514, 0.7776, 0.7915)),
    "model-3": Variant("patch", 4, (0.6758, 0.7175, 0.7544, 0.7886, 0.7999)),
    "model-4": Variant("cls", 1, (0.6746, 0.6993, 0.7399, 0.7779, 0.7908)),
    "model-5": Variant("cls", 2, (0.6980, 0.7087, 0.7363, 0.7680, 0.7856)),
    "model-6": Variant("cls", 4, (0.6923, 0.6934, 0.7291, 0.7658, 0.7837)),
}
# The paper's best. It is named in advance, so that the test women choose nothing.
CHOSEN = "model-3"

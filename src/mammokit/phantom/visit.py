"""One woman's screening visit: its images, and their rows in the manifest."""

from itertools import product
from pathlib import Path

from mammokit.core.vocabulary import SIDES, STANDARD_VIEWS
from mammokit.imaging.frame import Size
from mammokit.phantom.acquisition import acquire
from mammokit.phantom.population import Woman
from mammokit.phantom.writing import write_mammogram


def list_images(woman: Woman, kinds: tuple[str, ...]) -> list[dict[str, str]]:
    return [
        {
            "path": f"images/{woman.patient_id}/{kind}-{side}-{view}.dcm",
            "side": side,
            "view": view,
            "kind": kind,
        }
        for kind, side, view in product(kinds, SIDES, STANDARD_VIEWS)
    ]


def write_images(woman: Woman, kinds: tuple[str, ...], size: Size, folder: Path) -> None:
    for image in list_images(woman, kinds):
        what = image["side"], image["view"], image["kind"]
        write_mammogram(folder / image["path"], acquire(woman, *what, size), woman, *what)

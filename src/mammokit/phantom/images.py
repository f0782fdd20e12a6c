"""Which images each screen has, and writing them. Neither depends on its outcome."""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from itertools import groupby, product
from pathlib import Path

import numpy as np
import pandas as pd

from mammokit.cohort.schema import BOX
from mammokit.core.errors import MammokitError
from mammokit.core.runner import run
from mammokit.core.vocabulary import SIDES, STANDARD_VIEWS, VOLUME
from mammokit.imaging.frame import Size
from mammokit.phantom.acquisition import Compression, acquire
from mammokit.phantom.anatomy import anatomy_of
from mammokit.phantom.exposure import TERMS, Exposure
from mammokit.phantom.programme import Programme
from mammokit.phantom.tomosynthesis import lesion_slice, reconstruct
from mammokit.phantom.writing import write_mammogram, write_volume

DEFORMATION = [f"{axis}_{term}" for axis in ("row", "column") for term in TERMS]
LESION = [*BOX, "slice"]
_MISSING, _RETAKEN = 0.03, 0.04  # the shares of screens in which one view is


def list_images(programme: Programme, kinds: Sequence[str]) -> pd.DataFrame:
    """A row for each file, with the fields of its `Exposure`."""
    screens, disease, slots = programme.screens, programme.disease, np.arange(4)
    taken = (programme.uniform("missing") * 4 // _MISSING)[:, None] != slots
    retaken = (programme.uniform("retaken") * 4 // _RETAKEN)[:, None] == slots
    attempts = np.stack([taken, taken & retaken], axis=2)[:, None].repeat(len(kinds), axis=1)
    screen, kind, slot, rejected = np.nonzero(attempts)
    side, view = np.divmod(slot, 2)

    shared = ["woman", "visit", "vendor", "patient_id", "exam_id", "site", "date", "reading"]
    images = screens[shared].iloc[screen].reset_index(drop=True)
    names = [
        f"/{'-'.join(parts)}{ending}.dcm"
        for *parts, ending in product(kinds, SIDES, STANDARD_VIEWS, ("", "-first"))
    ]
    name = pd.Series(names).array[(kind * 4 + slot) * 2 + rejected]
    folder = "images/" + screens["patient_id"] + "/" + (screens["visit"] + 1).astype("string")
    found = screens["detected"].to_numpy() * screens["side"].isin(["L"]).map({True: 1, False: 2})
    return images.assign(
        path=folder.array[screen] + name,
        seed=programme.draws.seed,
        age=screens["age"].to_numpy(int)[screen],
        side=pd.Series(SIDES).array[side],
        view=pd.Series(STANDARD_VIEWS).array[view],
        kind=pd.Series(kinds).array[kind],
        rejected=rejected > 0,
        denseness=programme.of_screens(disease.breasts)[screen, side],
        lesion=programme.of_screens(disease.lesion.in_breasts())[screen, side],
        patch=programme.of_screens(disease.patches)[screen, side],
        marked=found.to_numpy()[screen] == side + 1,
    )


def write_images(
    images: pd.DataFrame, size: Size, slices: int, scenario: int, folder: Path, workers: int | None
) -> pd.DataFrame:
    """Returns `images` with each one's deformation and lesion box."""
    # One view's visits come together, so that its anatomy is made once.
    order = images.sort_values(["woman", "side", "view"], kind="stable")
    rows = order.assign(date=order["date"].dt.date)[[each.name for each in fields(Exposure)]]
    exposures = map(Exposure, *(rows[name].tolist() for name in rows))
    views = [list(view) for _, view in groupby(exposures, lambda each: (each.woman, each.place))]
    write = partial(
        _write_view, size=size, slices=slices, scenario=scenario, folder=folder.absolute()
    )
    facts = []
    for result in run(write, views, label="Simulating", workers=workers, batch_size=32):
        if result.value is None:
            raise MammokitError(f"The images could not be written: {result.reason}.")
        facts += result.value
    table = pd.DataFrame(facts, order.index, [*DEFORMATION, *LESION])
    return images.join(table.astype(dict.fromkeys(LESION, "Int64")))


def _write_view(
    exposures: list[Exposure], size: Size, slices: int, scenario: int, folder: Path
) -> list[list[float]]:
    facts, breast = [], anatomy_of(exposures[0], size)
    for exposure in exposures:
        path, sharpest = folder / exposure.path, np.nan
        if exposure.kind == VOLUME:
            box = Compression(exposure, size, breast).box()
            sharpest = lesion_slice(exposure, slices)
            stack = reconstruct(exposure, size, breast, slices)
            write_volume(path, stack, (slices, *size), exposure, scenario)
        else:
            pixels, box = acquire(exposure, size, breast)
            write_mammogram(path, pixels, exposure, scenario)
        lesion = [*box, sharpest] if box else [np.nan] * len(LESION)
        facts.append([*exposure.deformation().ravel().tolist(), *lesion])
    return facts

"""A phantom archive: DICOM files, a manifest with the readers' labels, and the truth."""

from functools import partial
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import Field

from mammokit.core.errors import MammokitError
from mammokit.core.runner import run
from mammokit.core.settings import Settings
from mammokit.core.table_output import write_table
from mammokit.phantom.population import SITES, draw_woman
from mammokit.phantom.visit import list_images, write_images


class Simulation(Settings):
    women: int = Field(ge=1, le=999_999)
    seed: int = Field(0, ge=0, le=99_999_999)  # The seed is part of each UID, which is short.
    kinds: tuple[Literal["ffdm", "synthetic"], ...] = Field(("ffdm",), min_length=1)
    site: Literal["north", "south"] | None = None
    height: int = Field(320, ge=64, le=8192)
    images: bool = True


def simulate(simulation: Simulation, folder: Path, workers: int | None) -> None:
    # Women alternate between the sites, so one site's are every other number.
    step = len(SITES) if simulation.site else 1
    start = [site.name for site in SITES].index(simulation.site) if simulation.site else 0
    numbers = range(start, start + step * simulation.women, step)
    women = [draw_woman(simulation.seed, number) for number in numbers]
    kinds = tuple(dict.fromkeys(simulation.kinds))

    if simulation.images:
        size = simulation.height, simulation.height * 4 // 5
        write = partial(write_images, kinds=kinds, size=size, folder=folder.absolute())
        for result in run(write, women, label="Simulating", workers=workers):
            if result.reason:
                raise MammokitError(f"The images could not be written: {result.reason}.")

    manifest, truth = [], []
    for woman in women:
        exam = {"patient_id": woman.patient_id, "exam_id": woman.accession}
        facts = {"date": woman.day, "age": woman.age, "site": woman.site.name}
        for image in list_images(woman, kinds):
            manifest.append(exam | image | facts | {"density": woman.reading})
        truth.append(exam | {"density": woman.density, "dense_share": round(woman.dense_share, 4)})
    write_table(pd.DataFrame(manifest), folder / "manifest.csv")
    write_table(pd.DataFrame(truth), folder / "truth.csv")

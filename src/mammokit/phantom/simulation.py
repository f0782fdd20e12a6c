"""A phantom archive: DICOM files, clinical tables, a vendor's scores, and the truth."""

from math import prod
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import Field

from mammokit.core.errors import MammokitError
from mammokit.core.settings import Settings
from mammokit.core.table_output import write_table
from mammokit.core.vocabulary import VOLUME
from mammokit.phantom import embed_tables
from mammokit.phantom.exports import write_exports
from mammokit.phantom.images import DEFORMATION, LESION, list_images, write_images
from mammokit.phantom.population import women_of
from mammokit.phantom.programme import run_programme
from mammokit.phantom.rounds import MOST_VISITS
from mammokit.phantom.scenarios import SCENARIOS, find_scenario
from mammokit.phantom.tomosynthesis import usual_slices
from mammokit.phantom.truth import truth_table
from mammokit.phantom.vendor import vendor_table

_IMAGE = ["patient_id", "exam_id", "path", "side", "view", "kind"]


class Simulation(Settings):
    # Both are part of an accession number's 16 characters. One site takes every other number.
    women: int = Field(ge=1, le=500_000)
    seed: int = Field(0, ge=0, le=9_999_999)
    scenario: str = "screening"
    visits: int = Field(MOST_VISITS, ge=1, le=MOST_VISITS)
    kinds: tuple[Literal["ffdm", "synthetic", "tomosynthesis"], ...] = Field(
        ("ffdm",), min_length=1
    )
    site: Literal["north", "south"] | None = None
    height: int | None = Field(None, ge=64, le=8192)
    slices: int | None = Field(None, ge=4, le=200)
    imaged: int = Field(MOST_VISITS, ge=1)  # how many of a woman's first screens have images
    images: bool = True
    exports: bool = False


def simulate(simulation: Simulation, folder: Path, workers: int | None) -> None:
    scenario = find_scenario(simulation.scenario)
    draws = women_of(simulation.site, simulation.women, simulation.seed)
    programme = run_programme(scenario, draws, simulation.visits)
    write_table(truth_table(programme), folder / "truth.csv")
    write_table(vendor_table(programme), folder / "vendor.csv")
    if simulation.exports:
        write_exports(programme, folder)
        return

    embed_tables.write_clinical(programme.screens, folder / "tables")
    kinds = [*simulation.kinds, *["synthetic"] * (VOLUME in simulation.kinds)]
    images = list_images(programme, list(dict.fromkeys(kinds)))
    images = images[images["visit"] < simulation.imaged]
    write_table(_manifest(images), folder / "manifest.csv")
    if simulation.images:
        height = simulation.height or scenario.height
        world = list(SCENARIOS).index(simulation.scenario)
        size, slices = (height, height * 4 // 5), simulation.slices or usual_slices(height)
        if VOLUME in kinds and 2 * slices * prod(size) >= 2**32:
            raise MammokitError("A DICOM file holds under 4 GB. Lower --height or --slices.")
        images = write_images(images, size, slices, world, folder, workers)
        embed_tables.write_metadata(images, folder / "tables")
        write_table(
            images[[*_IMAGE, "rejected", *LESION, *DEFORMATION]], folder / "truth-images.csv"
        )


def _manifest(images: pd.DataFrame) -> pd.DataFrame:
    return images[[*_IMAGE, "date", "age", "site"]].assign(density=images["reading"])

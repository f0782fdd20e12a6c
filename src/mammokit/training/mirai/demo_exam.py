"""The one exam whose risks Mirai's release publishes."""

from pathlib import Path

import numpy as np
import pandas as pd

from mammokit.cohort.assembly import from_manifest, index_archive
from mammokit.core.errors import MammokitError
from mammokit.core.progress import log
from mammokit.core.vocabulary import RISK_YEARS
from mammokit.inference.prediction import answer
from mammokit.models.model import Model

# Through pydicom, the route that mammokit follows. Through DCMTK they are 3-5% lower.
PUBLISHED_RISKS = (0.031362, 0.050513, 0.071124, 0.093458, 0.105154)
_TOLERANCE = 0.002  # relative


def check_demo_exam(model: Model, folder: Path, workers: int | None) -> None:
    files = index_archive(folder, None, workers).images.dropna(subset=["side", "view"])
    if len(files) != 4:
        raise MammokitError(
            f"{folder} holds {len(files)} mammograms, and the demo exam is four. Give the folder "
            "into which mirai_demo_data.zip was unpacked."
        )
    # One exam of FFDM, whatever anonymising did to its headers.
    known = {"patient_id": "demo", "exam_id": "demo", "kind": "ffdm"}
    manifest = pd.DataFrame(known, files["path"], dtype="string")
    cohort = from_manifest(folder, manifest, "manifest", workers, captures_are_images=True)
    answers, (loaded,) = answer(model, cohort, "float32", workers)
    if answers.empty:
        raise MammokitError(
            f"The exam in {folder} cannot be scored: {loaded.samples.reasons.iloc[0]}."
        )
    risks = answers[[f"risk_{year}" for year in RISK_YEARS]].to_numpy()[0]
    ours, theirs = (", ".join(f"{risk:.4f}" for risk in each) for each in (risks, PUBLISHED_RISKS))
    if not np.allclose(risks, PUBLISHED_RISKS, rtol=_TOLERANCE, atol=0):
        raise MammokitError(
            f"The check failed, so no model was written. The risks for {folder} are {ours}, and "
            f"the published ones are {theirs}. Check that it holds Mirai's demo exam, unchanged."
        )
    log.info("The demo exam's risks are %s, as published.", ours)

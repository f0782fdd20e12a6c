"""Filling the feature store ahead of the trainings and predictions that read it."""

import numpy as np
import pandas as pd

from mammokit.cohort.cohort import Cohort
from mammokit.cohort.samples import why_unusable
from mammokit.core.errors import MammokitError
from mammokit.inference.features import PHANTOM_MODEL, for_each_member
from mammokit.inference.parts import unstored_bytes
from mammokit.inference.prediction import real_images_refused
from mammokit.models.model import Model

COLUMNS = ["patient_id", "exam_id", "image_id", "side", "view", "kind", "path"]
_MOST_EXPORTED_BYTES = 4_000_000_000


def embed(
    model: Model, cohort: Cohort, precision: str, workers: int | None, *, with_features: bool
) -> pd.DataFrame:
    """A row for each image of the model's kinds, with the reason if it has no features.

    An ensemble's are stored for every member, and the table has the first's.
    """
    if size := unstored_bytes(model):
        raise MammokitError(
            f"This encoder's features take {size / 1e6:.1f} MB an image, which is too much to "
            "store. `predict` computes them as it needs them."
        )
    kinds, images = model.description.inputs.kinds, cohort.images
    images = images[images["kind"].isin(kinds) & (images["selected"] | images["rank"].isna())]
    # A copy of a slice has its volume's id, and may come first.
    images = images.sort_values("selected", ascending=False, kind="stable")
    images = images.drop_duplicates("image_id").sort_index().reset_index(drop=True)
    if images.empty:
        raise MammokitError(f"{cohort.name} has no {' or '.join(kinds)} images. Choose by --kind.")
    source, *others = dict.fromkeys(for_each_member(model, lambda own: own, workers, precision))
    refused = source.refused(cohort)
    wanted = images[images["selected"] & ~images["image_id"].isin(list(refused))]
    if wanted.empty and PHANTOM_MODEL in refused.values():
        raise real_images_refused(cohort)
    hashes, failed = source.fill(cohort, wanted)
    for other in others:
        other.fill(cohort, wanted)
    table = images[COLUMNS].assign(reason=why_unusable(images, refused | failed))
    done = table.loc[table["reason"].isna(), "image_id"]
    if not with_features or done.empty:
        return table
    values = len(done) * source.stored(hashes[done.iloc[0]]).size
    if 4 * values > _MOST_EXPORTED_BYTES:
        raise MammokitError(
            f"The features are stored, but {4e-9 * values:.0f} GB is too much for one table. "
            "Leave out --out, or write a --split or a --kind at a time."
        )
    features = np.stack([source.stored(hashes[image]).ravel() for image in done])
    return table.join(pd.DataFrame(features, done.index).add_prefix("feature_"))

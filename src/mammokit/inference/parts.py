"""Whole feature maps are too large to store, so a few women are scored at a time, and saved."""

from base64 import b64decode, b64encode
from collections.abc import Iterator
from io import BytesIO

import pandas as pd

from mammokit import __version__
from mammokit.cohort.cohort import Cohort
from mammokit.core.cache import Journal
from mammokit.core.hashing import fingerprint, hash_bytes
from mammokit.core.progress import progress
from mammokit.inference.images import PIXELS_VERSION, Loaded, hash_images
from mammokit.models.maps import MapEncoder
from mammokit.models.model import Model, fingerprint_of

MOST_STORED_BYTES, _HELD_BYTES = 200_000, 300_000_000


def unstored_bytes(model: Model) -> int:
    """Of an image's features, if an archive's would fill the disk; else 0."""
    encoder = model.members[0].encoder
    size = 4 * encoder.values if isinstance(encoder, MapEncoder) else 0
    return size if size > MOST_STORED_BYTES else 0


def manageable_parts(model: Model, cohort: Cohort) -> Iterator[Cohort]:
    if not (size := unstored_bytes(model)):
        yield cohort
        return
    images = cohort.images[cohort.images["selected"]].groupby("patient_id").size()
    images = images.reindex(cohort.exams["patient_id"].unique(), fill_value=0)
    with progress("Scoring", len(images)) as advance:
        for _, women in images.groupby(images.cumsum() * size * len(model.members) // _HELD_BYTES):
            yield cohort.of_women(women.index)
            advance(len(women))


def journal_of(model: Model, precision: str) -> Journal:
    members = [fingerprint_of(member) for member in model.members]
    description = model.description.model_dump(mode="json")
    made_by = fingerprint(__version__, PIXELS_VERSION, description, members, precision)
    return Journal(f"answers-{made_by}")


class SavedRows:
    """A part's predictions, which stand for as long as its tables and its files are the same."""

    def __init__(self, journal: Journal, model: Model, part: Cohort, workers: int | None) -> None:
        images = part.images
        images = images[images["selected"] & images["kind"].isin(model.description.inputs.kinds)]
        self._hashes, failed = hash_images(part, images, workers)
        tables = {name: hash_bytes(table.to_parquet()) for name, table in part.tables.items()}
        self._journal, self._key = journal, fingerprint(tables, self._hashes, failed)

    def get(self) -> pd.DataFrame | None:
        saved = self._journal.get([self._key]).get(self._key)
        return pd.read_parquet(BytesIO(b64decode(saved))) if saved else None

    def put(self, rows: pd.DataFrame, loaded: Loaded) -> None:
        """Not if an image failed, since it may not the next time."""
        if not loaded.unusable and loaded.hashes.items() <= self._hashes.items():
            self._journal.put({self._key: b64encode(rows.to_parquet()).decode()})

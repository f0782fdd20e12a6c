"""The LongiMam study: what priors add to the current visit."""

from mammokit.core.errors import require_models

require_models()

from mammokit.studies.longimam.experiment import prepare, run  # noqa: E402

__all__ = ["prepare", "run"]

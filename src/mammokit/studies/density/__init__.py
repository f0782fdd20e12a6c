"""The multisite density study: train on FFDM, then test and adapt on synthetic 2D."""

from mammokit.core.errors import require_models

require_models()

from mammokit.studies.density.experiment import prepare, run  # noqa: E402

__all__ = ["prepare", "run"]

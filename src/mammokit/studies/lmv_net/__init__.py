"""The LMV-Net study: it against its rivals and its ablations."""

from mammokit.core.errors import require_models

require_models()

from mammokit.studies.lmv_net.experiment import prepare, run  # noqa: E402

__all__ = ["prepare", "run"]

"""Any set of risk models, judged on one split with one set of labels."""

from mammokit.core.errors import require_models

require_models()

from mammokit.studies.compare.experiment import prepare, run  # noqa: E402

__all__ = ["prepare", "run"]

"""The tomosynthesis study: six linear heads on the statistics of one frozen encoder."""

from mammokit.core.errors import require_models

require_models()

from mammokit.studies.dbt_risk.experiment import prepare, run  # noqa: E402

__all__ = ["prepare", "run"]

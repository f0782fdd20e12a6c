"""Brown-Mulry et al.'s subgroup audit of a detection product, on a vendor's scores."""

from mammokit.studies.subgroup_audit.experiment import run

__all__ = ["run"]

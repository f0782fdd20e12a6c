"""The multisite density study: train on FFDM, then test and adapt on synthetic 2D."""

from mammokit.studies.density.experiment import run

__all__ = ["run"]

"""From a breast-screening archive to density and an audit. The calls are in `mammokit.api`."""

__version__ = "0.1.0"

"""One function per command. Each imports what it needs when it is called, so start-up is quick."""

from mammokit.api.auditing import audit, study, study_plan, study_step
from mammokit.api.checks import doctor
from mammokit.api.cohorts import export, import_dataset, index, render, simulate, split
from mammokit.api.demonstration import demo
from mammokit.api.labelling import explain_label, label
from mammokit.api.modelling import adapt, embed, import_mirai, predict, register, train
from mammokit.core.errors import MammokitError

__all__ = [
    "MammokitError",
    "adapt",
    "audit",
    "demo",
    "doctor",
    "embed",
    "explain_label",
    "export",
    "import_dataset",
    "import_mirai",
    "index",
    "label",
    "predict",
    "register",
    "render",
    "simulate",
    "split",
    "study",
    "study_plan",
    "study_step",
    "train",
]

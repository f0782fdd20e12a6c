"""Table 3's overall row in Brown-Mulry et al., arXiv:2503.13581: Lunit INSIGHT DBT at Emory."""

THRESHOLD = 0.1
CANCERS = 1_368
# The estimate and its limits.
OVERALL = {
    "auc": (0.91, 0.90, 0.92),
    "sensitivity": (0.73, 0.71, 0.76),
    "specificity": (0.93, 0.93, 0.93),
    "ppv": (0.08, 0.08, 0.08),
    "fpr": (0.07, 0.07, 0.07),
    "fnr": (0.27, 0.24, 0.29),
}

"""Running a model over a cohort."""

"""One reader per dataset: a module with `read(source, workers) -> Cohort`."""

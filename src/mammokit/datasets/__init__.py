"""One reader per dataset: a module with `read(source, workers, conventions) -> Cohort`."""

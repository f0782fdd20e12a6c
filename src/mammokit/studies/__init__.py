"""One module or package per paper, with `run(cohort, out, ...)`."""

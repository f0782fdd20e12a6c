"""One module per task, each with a `Settings` that is the task."""

"""Networks, tasks, batches and the model folder."""

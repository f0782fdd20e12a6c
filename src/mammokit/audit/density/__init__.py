"""A model's breast density against the radiologists'."""

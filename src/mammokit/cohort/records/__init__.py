"""Clinical tables, read through a mapping of their columns and codes."""

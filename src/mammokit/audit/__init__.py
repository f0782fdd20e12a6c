"""Analyses of a predictions table, and the report."""

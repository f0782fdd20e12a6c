"""Vocabulary, errors, users' tables, safe writes, the store and the work runner."""

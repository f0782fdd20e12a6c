"""Mirai as its authors trained and released it, made into a model."""

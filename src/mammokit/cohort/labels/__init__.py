"""Screening outcomes and time to cancer, from a cohort's clinical tables."""

"""Metrics, intervals and calibration, as plain functions of arrays."""

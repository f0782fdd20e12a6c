"""What every risk model shares: yearly targets, hazard heads, and recalibration."""

"""The cohort's tables, the choice among images, splits and samples."""

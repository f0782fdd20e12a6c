"""DICOM headers and pixels, by the standard."""

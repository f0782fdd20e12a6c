"""Aligning a prior with the current image: fields, and the network that finds them."""

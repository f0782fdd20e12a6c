"""The simulator: screening archives whose truth is known."""

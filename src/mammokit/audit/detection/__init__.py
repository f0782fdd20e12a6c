"""A model's cancer scores against what the screens turned out to hold."""

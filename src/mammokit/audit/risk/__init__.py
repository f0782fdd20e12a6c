"""A model's yearly risks against the cancers that followed."""

"""From image files to the arrays that a model sees."""

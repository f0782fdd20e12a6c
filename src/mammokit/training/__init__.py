"""Recipes, the trainer and adaptation."""

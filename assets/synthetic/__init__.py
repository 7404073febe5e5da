"""Synthetic logs in the published layouts, with known click probabilities."""

"""Input files as Arrow batches of text."""

"""Encoded requests as NumPy arrays and batches."""

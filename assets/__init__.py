"""The pipeline's stages, each with its Dagster assets in `assets.py`, and what they share."""

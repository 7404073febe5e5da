"""Input files to the raw, clean and quarantine tables."""

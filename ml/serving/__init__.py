"""A trained model's inference path, from raw values to probabilities."""

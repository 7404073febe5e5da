"""Raw request values to numeric features."""

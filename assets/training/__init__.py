"""Training and evaluating models on a feature set."""

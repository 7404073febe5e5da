"""The champion's scores for a day, and the checks on them."""

"""Using the champion on rows that a user supplies."""

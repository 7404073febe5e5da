"""Entry points: the Dagster definitions, their jobs, schedules and sensors, and `gati`."""

"""The home directory, the Delta tables and the Spark session."""

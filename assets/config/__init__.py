"""The typed configuration of a data set and of the platform."""

"""Feature encoding, models, training, evaluation and serving, independent of Spark and Dagster.

Imports inside this package are relative: each registered model bundles a copy of it under a unique
package name, so that model versions from different releases can be loaded into one process.
"""

from .system import configure_environment

configure_environment()

"""Great Expectations suites for the tables, the promotion gate, and the monitoring checks."""

import sys

# Great Expectations tries to import Spark Connect, which is not used here. In a process without a
# main file, such as Dagster's run worker, that import exits. This makes it raise ImportError.
sys.modules.setdefault("pyspark.sql.connect", None)  # type: ignore[arg-type]

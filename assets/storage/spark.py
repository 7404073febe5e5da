"""The process's Spark session, with Delta."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import pyspark
from delta import configure_spark_with_delta_pip
from filelock import FileLock
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from assets.config.platform import Platform
from ml.errors import InputError
from ml.system import get_cpu_count

_CPU_COUNT = get_cpu_count()
_DEFAULT_HEAP_SIZE = f"{min(1024 + 512 * _CPU_COUNT, 8192)}m"
_JAVA_OPTIONS = " ".join(
    [
        "-XX:+UseParallelGC",
        # Spark fuses a row's parsing into one method, which Java would leave interpreted.
        "-XX:-DontCompileHugeMethods",
        # Compile the per-row loops but not the planner, whose compilation dominates small runs.
        "-XX:Tier4InvocationThreshold=200000",
        "-XX:Tier4MinInvocationThreshold=20000",
        "-XX:Tier4CompileThreshold=400000",
        "-XX:Tier4BackEdgeThreshold=400000",
        "-XX:MaxInlineLevel=6",
        "-XX:InlineSmallCode=1000",
        "-Darrow.enable_unsafe_memory_access=true",
    ]
)
_OPTIONS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    # Spark ships all of these, and Delta's own copies are 70 MB to fetch and load.
    "spark.jars.excludes": ",".join(
        [
            "org.apache.hadoop:hadoop-client-runtime",
            "org.apache.hadoop:hadoop-client-api",
            "org.apache.parquet:parquet-hadoop",
            "org.apache.logging.log4j:log4j-slf4j2-impl",
            "org.apache.logging.log4j:log4j-core",
            "org.apache.logging.log4j:log4j-api",
        ]
    ),
    "spark.driver.extraJavaOptions": _JAVA_OPTIONS,
    "spark.executor.extraJavaOptions": _JAVA_OPTIONS,
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",
    "spark.sql.codegen.aggregate.map.twolevel.enabled": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    "spark.sql.autoBroadcastJoinThreshold": "32m",
    "spark.sql.files.maxRecordsPerFile": "2000000",
    "spark.sql.maxPlanStringLength": "4096",
    "spark.databricks.delta.properties.defaults.dataSkippingNumIndexedCols": "2",
    # A commit that changes no row still changes the table's state.
    "spark.databricks.delta.skipRecordingEmptyCommits": "false",
    "spark.databricks.delta.retentionDurationCheck.enabled": "false",
}
_LOCAL_OPTIONS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.sql.shuffle.partitions": str(8 * _CPU_COUNT),
    "spark.databricks.delta.snapshotPartitions": "1",
    # VACUUM lists a table with this many tasks, by default 10,000.
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": str(_CPU_COUNT),
}


def get_spark_session(platform: Platform) -> SparkSession:
    if session := SparkSession.getActiveSession():
        return session
    _require_java()
    # Only Arrow crosses between Python and Spark here, never pandas.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    options, packages = dict(_OPTIONS), []
    if platform.spark.master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        options |= _LOCAL_OPTIONS
    if (platform.lake or "").startswith("s3://"):
        options |= _get_s3_options()
        packages.append(f"org.apache.hadoop:hadoop-aws:{_get_hadoop_version()}")
    options |= {
        "spark.driver.memory": platform.spark.memory or _DEFAULT_HEAP_SIZE
    } | platform.spark.options
    # Spark's own `*` counts the host's cores where a container's limit is not a cpuset.
    master = platform.spark.master.replace("local[*]", f"local[{_CPU_COUNT}]")
    builder = SparkSession.builder.appName("gati").master(master).config(map=options)  # type: ignore[arg-type]
    try:
        # Two concurrent first starts would corrupt each other's download of the jars.
        with FileLock(Path(tempfile.gettempdir(), f"gati-spark-{os.getuid()}.lock")):
            return configure_spark_with_delta_pip(builder, packages).getOrCreate()
    except PySparkRuntimeError as error:
        raise InputError(
            "Spark did not start. Its first start downloads the jars of Delta "
            f"{version('delta-spark')} from Maven Central: check the connection, or set "
            "DEFAULT_ARTIFACT_REPOSITORY to a mirror. Java's output is in the log."
        ) from error


def _require_java() -> None:
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(java_home, "bin")) if java_home else None)
    output = subprocess.run([java, "-version"], capture_output=True, text=True) if java else None
    match = re.search(r'version "(\d+)', output.stderr) if output else None
    if not match or int(match[1]) < 25:
        raise InputError(
            "gati needs Java 25 or later for Spark, and none was found. Install OpenJDK 25, or "
            "point JAVA_HOME at it."
        )


def _get_s3_options() -> dict[str, str]:
    """Credentials stay in the environment, where Hadoop reads them itself."""
    options = {"fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem"}
    if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
        options |= {"fs.s3a.endpoint": endpoint, "fs.s3a.path.style.access": "true"}
    return {f"spark.hadoop.{key}": value for key, value in options.items()}


def _get_hadoop_version() -> str:
    jar = next(Path(pyspark.__file__).with_name("jars").glob("hadoop-client-api-*.jar"))
    return jar.stem.rpartition("-")[2]

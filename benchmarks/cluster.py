"""Compares a training run on Spark standalone, PostgreSQL and S3 with one on the embedded defaults.

python -m benchmarks.cluster

All servers listen on loopback. PostgreSQL's `initdb` and `postgres`, and SeaweedFS's `weed`, must
be on the PATH.
"""

import getpass
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import boto3
import psycopg2
import pyspark
import tomli_w

from assets.storage.delta import FEATURES, QUARANTINE, REQUESTS
from assets.synthetic import ads
from ml.data.feature_store import cast_view_types
from pipeline.cli.options import select_existing_dataset

from .measurement import GATI_EXECUTABLE
from .servers import HOST, find_free_port, retry_connection, run_server

PRESET = "taobao-ads"
USER_COUNT, WORKER_COUNT = 2000, 2
TABLES = [
    "clean_impressions",
    "clean_events",
    "clean_users",
    "clean_items",
    QUARANTINE,
    REQUESTS,
    FEATURES,
]
RUN_OPTIONS = ["--models=logistic", "--set=training.epochs=3", "--set=training.learning_rate=0.02"]
_MAX_LOG_LENGTH = 6000


def start_server(
    stack: ExitStack, directory: Path, command: Sequence[object], **popen_options: Any
) -> None:
    """Run `command` in `directory` until `stack` closes. Its output goes to `servers.log`."""
    log = stack.enter_context((directory / "servers.log").open("a"))
    stack.enter_context(run_server(command, cwd=directory, stdout=log, stderr=log, **popen_options))


def start_postgres(stack: ExitStack, directory: Path, password: str) -> str:
    """Create the databases `mlflow` and `dagster`, and return the server's URL."""
    port, data_directory = find_free_port(), directory / "postgres"
    # PostgreSQL does not run as root.
    user = "nobody" if os.geteuid() == 0 else getpass.getuser()
    data_directory.mkdir()
    shutil.chown(data_directory, user)
    password_path = directory / "password"
    password_path.write_text(password)
    subprocess.run(
        ["initdb", data_directory, "-U", "gati", "-A", "scram-sha-256", "--pwfile", password_path],
        check=True,
        user=user,
        cwd=directory,
        stdout=subprocess.DEVNULL,
    )
    command = ["postgres", "-D", data_directory, "-h", HOST, "-p", port, "-k", ""]
    start_server(stack, directory, command, user=user)
    url = f"postgresql://gati@{HOST}:{port}"
    connection = retry_connection(
        lambda: psycopg2.connect(f"{url}/postgres"), psycopg2.OperationalError
    )
    connection.autocommit = True
    for database in ("mlflow", "dagster"):
        connection.cursor().execute(f"CREATE DATABASE {database}")
    connection.close()
    return url


def start_s3(stack: ExitStack, directory: Path) -> None:
    """Start SeaweedFS, point `AWS_ENDPOINT_URL` at it, and create the bucket `gati`."""
    (directory / "s3").mkdir()
    ports = {
        f"{service}.port{suffix}": find_free_port()
        for service in ("master", "volume", "filer", "s3")
        for suffix in ("", ".grpc")
    }
    options = {
        **ports,
        "ip": HOST,
        "ip.bind": HOST,
        "dir": directory / "s3",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 200,
        "volume.max": 50,
    }
    flags = [f"-{key}={value}" for key, value in options.items()]
    start_server(stack, directory, ["weed", "server", "-s3", *flags])
    os.environ["AWS_ENDPOINT_URL"] = f"http://{HOST}:{ports['s3.port']}"
    retry_connection(lambda: boto3.client("s3").create_bucket(Bucket="gati"), Exception)


def start_spark(stack: ExitStack, directory: Path) -> str:
    """Start a standalone master and `WORKER_COUNT` workers, and return the master's URL."""
    spark_home, port = Path(pyspark.__file__).parent, find_free_port()
    master_url = f"spark://{HOST}:{port}"
    environment = os.environ | {
        "SPARK_HOME": str(spark_home),
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }

    def start_daemon(class_name: str, *arguments: object) -> None:
        command = [spark_home / "bin/spark-class", f"org.apache.spark.deploy.{class_name}"]
        options = ["--host", HOST, "--webui-port", find_free_port()]
        start_server(stack, directory, [*command, *options, *arguments], env=environment)

    start_daemon("master.Master", "--port", port)
    for index in range(WORKER_COUNT):
        work_directory = directory / f"worker{index}"
        start_daemon("worker.Worker", "-c", 1, "-m", "2g", "-d", work_directory, master_url)
    return master_url


def start_cluster(stack: ExitStack, directory: Path, password: str) -> dict[str, Any]:
    """Start all servers, and return the content of a `platform.toml` that uses them."""
    database_url = start_postgres(stack, directory, password)
    start_s3(stack, directory)
    spark_options = {
        "spark.driver.host": HOST,
        "spark.sql.shuffle.partitions": "4",
        "spark.databricks.delta.snapshotPartitions": "2",
    }
    return {
        "lake": "s3://gati/lake",
        "artifacts": "s3://gati/mlflow",
        "mlflow_database": f"{database_url}/mlflow",
        "dagster_database": f"{database_url}/dagster",
        "spark": {"master": start_spark(stack, directory), "options": spark_options},
    }


def run_training(input_directory: Path, home: Path) -> None:
    """Exit with the end of the newest log file unless the model is promoted."""
    arguments = ["run", PRESET, f"--input={input_directory}", f"--home={home}", *RUN_OPTIONS]
    if exit_code := subprocess.run([GATI_EXECUTABLE, *arguments]).returncode:
        log_path = max(home.glob("logs/*"), default=None)
        log_tail = log_path.read_text()[-_MAX_LOG_LENGTH:] if log_path else ""
        sys.exit(f"{log_tail}\n`gati run` exited with code {exit_code} in {home}.")


def read_sorted_rows(home: Path, table: str) -> list[str]:
    """Return each row of `table` as JSON."""
    rows = cast_view_types(select_existing_dataset(PRESET, home).store.scan(table).read_all())
    return sorted(json.dumps(row, default=str, sort_keys=True) for row in rows.to_pylist())


def main() -> None:
    if missing := [name for name in ("initdb", "postgres", "weed") if not shutil.which(name)]:
        sys.exit(
            f"Not on the PATH: {', '.join(missing)}. conda-forge has postgresql and seaweedfs."
        )
    secret = secrets.token_hex(16)
    os.environ.update(
        PGPASSWORD=secret,
        AWS_ACCESS_KEY_ID="gati",
        AWS_SECRET_ACCESS_KEY=secret,
        AWS_REGION="us-east-1",
        AWS_ALLOW_HTTP="true",
        AWS_EC2_METADATA_DISABLED="true",
        SPARK_LOCAL_IP=HOST,
    )
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        directory.chmod(0o711)
        ads.generate_logs(directory / "logs", USER_COUNT, events_per_user=20)
        cluster_home, embedded_home = directory / "cluster", directory / "embedded"
        cluster_home.mkdir()
        platform = start_cluster(stack, directory, secret)
        (cluster_home / "platform.toml").write_text(tomli_w.dumps(platform))

        for home in (cluster_home, embedded_home):
            run_training(directory / "logs", home)
        subprocess.run([GATI_EXECUTABLE, "status", "--home", cluster_home], check=True)
        if unequal_tables := [
            table
            for table in TABLES
            if read_sorted_rows(cluster_home, table) != read_sorted_rows(embedded_home, table)
        ]:
            sys.exit(f"These tables differ between the two runs: {', '.join(unequal_tables)}.")
        if leaking_paths := [
            str(path)
            for path in cluster_home.rglob("*")
            if path.is_file() and secret.encode() in path.read_bytes()
        ]:
            sys.exit(f"The secret was written to {', '.join(leaking_paths)}.")
        print(f"Equal in both runs: {', '.join(TABLES)}. No file in the home contains the secret.")


if __name__ == "__main__":
    main()

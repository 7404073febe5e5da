"""A project directory for tests: `shop.toml`, its `logs/`, and its home `.gati/`."""

import json
import sys
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import tomli_w

from assets.ingestion.clean import update_clean_table
from assets.ingestion.ingest import Ingestor
from assets.ingestion.inventory import scan_input
from assets.ingestion.manifest import ManifestStore
from assets.requests.table import update_requests
from assets.storage.spark import get_spark_session
from ml.data.feature_store import cast_view_types
from pipeline.cli import main
from pipeline.cli.options import select_dataset

DAY, MAY_6 = 86_400, 1_494_028_800
HEADER = "user,item,time,clicked"
IMPRESSIONS = {
    "files": "impressions*",
    "user": "user",
    "item": "item",
    "time": "time",
    "label": "clicked",
}
EVENTS = {"files": "events*", "user": "user", "item": "item", "time": "time", "event": "event"}
# These suit the many tiny Spark jobs of tests, and would slow large ones.
SPARK_TEST_OPTIONS = {
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.codegen.wholeStage": "false",
    "spark.driver.extraJavaOptions": (
        "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
    ),
}


@dataclass(frozen=True)
class Project:
    path: Path
    dataset: str = "shop.toml"
    """What commands are given as the data set."""

    @classmethod
    def create(cls, path, **description):
        project = cls(path)
        project.describe(**description)
        return project

    def describe(self, **description):
        """Write `shop.toml`. By default it has only the `IMPRESSIONS` table."""
        if "impressions" not in description and "shape" not in description:
            description["impressions"] = IMPRESSIONS
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / "shop.toml").write_text(tomli_w.dumps({"input": "logs"} | description))

    def write(self, name, *lines):
        """Write a file of `logs/`, without each line's indentation."""
        path = self.path / "logs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            "".join(f"{line.strip(' ')}\n" for text in lines for line in text.split("\n"))
        )
        return path

    def select(self, *assignments):
        """Register the data set, and return its `Selection` with `assignments` applied."""
        with chdir(self.path):
            selection = select_dataset(self.dataset, Path(".gati"), None, list(assignments))
        selection.register()
        return selection

    @property
    def manifests(self):
        return ManifestStore(self.select().directory.manifest)

    def ingest(self, *assignments, build_requests=False, settled_only=False):
        """Run the ingestion steps without Dagster or the suites. Return the rebuilt days."""
        selection = self.select(*assignments)
        config, store, manifests = selection.config, selection.store, self.manifests

        def get_spark():
            return get_spark_session(selection.home.platform)

        scan = scan_input(config, selection.directory.file_cache, settled_only)
        Ingestor(get_spark, store, manifests, config).ingest(scan)
        for table in config.tables:
            update_clean_table(get_spark, store, manifests, config, table)
        return update_requests(get_spark, store, manifests, config) if build_requests else None

    def read_rows(self, table, *columns):
        """Return a table's rows as dictionaries, in a deterministic order."""
        rows = cast_view_types(self.select().store.scan(table, list(columns) or None).read_all())
        return sorted(
            rows.to_pylist(), key=lambda row: json.dumps(row, default=str, sort_keys=True)
        )

    def run(self, *arguments):
        """Run a `gati` command in this directory and process, and return its exit code."""
        return run_gati(*arguments, cwd=self.path)

    def use_test_spark(self):
        """Give subprocesses the Spark options of the `spark` fixture."""
        (self.path / ".gati").mkdir(parents=True, exist_ok=True)
        platform = tomli_w.dumps({"spark": {"options": SPARK_TEST_OPTIONS}})
        (self.path / ".gati" / "platform.toml").write_text(platform)


def run_gati(*arguments, cwd=None):
    """Run a command in this process, and return its exit code. `capfd` has its output."""
    with mock.patch.object(sys, "argv", ["gati", *map(str, arguments)]), chdir(cwd or Path.cwd()):
        try:
            main()
        except SystemExit as error:
            return error.code
    return 0


def build_command(*arguments):
    """Return the arguments that run `gati` in a subprocess."""
    return [sys.executable, "-m", "pipeline.cli", *map(str, arguments)]

"""Projects that run Dagster jobs, and expensive ones that are built once and then copied."""

import hashlib
import io
import json
import os
import shutil
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from assets.orchestration.definitions import DatasetDefinitions
from assets.promotion.champion import ChampionManager
from assets.storage.mlflow import open_registry, open_tracker
from pipeline.home import open_home
from pipeline.instance import execute_job, open_instance
from tests.support.projects import DAY, MAY_6, Project

CACHE_VARIABLE = "GATI_TEST_CACHE"
"""Names a directory that retains the templates between sessions. Empty it when the code changes."""
USER_COUNT, ITEM_COUNT, ROWS_PER_DAY = 90, 12, 400
# The days are small, so the gate refuses a challenger only for harm, not for a lack of evidence.
DESCRIPTION = {
    "models": ["logistic"],
    "users": {"files": "users*", "user": "user", "age": "age"},
    "model": {"signals": []},
    "training": {"epochs": 3, "learning_rate": 0.05, "embedding_rate": 0.3, "averaging": 0.0},
    "gate": {"margin": 0.2, "group_margin": 0.3, "harm_errors": 5, "min_clickers": 10},
}
FEATURE_ASSETS = ("encoder", "features")
PROMOTION_ASSETS = ("evaluation", "challenger", "gate", "champion")


class PipelineProject(Project):
    @property
    def home(self):
        return open_home(self.path / ".gati")

    @property
    def name(self):
        return self.dataset.removesuffix(".toml")

    @property
    def directory(self):
        return self.home.get_directory(self.name)

    @property
    def registry(self):
        return open_registry(self.home, self.name)

    @property
    def tracker(self):
        return open_tracker(self.home, self.name)

    @property
    def manager(self):
        return ChampionManager(self.home, self.name)

    @property
    def definitions(self):
        return DatasetDefinitions(self.home, self.home.load_config(self.name))

    def open_instance(self):
        return open_instance(self.home)

    def materialize(self, *assets, partition=None, **run_settings):
        """Run the training job with only `assets`, or with all of them if none is given."""
        return execute_job(
            self.definitions, "night", run_settings, assets=list(assets), partition_key=partition
        )

    def execute(self, job_name, run_settings=None, **options):
        return execute_job(self.definitions, job_name, run_settings, **options)

    def get_run_tags(self, result):
        with self.open_instance() as instance:
            return instance.get_run_by_id(result.run_id).tags

    def get_status(self):
        with redirect_stdout(io.StringIO()) as output:
            assert self.run("status", "--json") == 0
        return json.loads(output.getvalue())

    def deliver(self, pattern="*"):
        """Move the matching files from `pending/` to `logs/`."""
        for path in list((self.path / "pending").glob(pattern)):
            path.move_into(self.path / "logs")

    def settle_files(self):
        """Make every file of `logs/` older than `night.settle_seconds`."""
        modified = time.time() - 3600
        for path in (self.path / "logs").iterdir():
            if path.stat().st_mtime > modified:
                os.utime(path, (modified, modified))

    def copy_to(self, path):
        shutil.copytree(self.path, path, symlinks=True)
        return type(self)(path, self.dataset)


def get_metadata(result, asset):
    """Return the metadata values of the materialization of `asset` in a run."""
    return next(
        {key: entry.value for key, entry in event.materialization.metadata.items()}
        for event in result.get_asset_materialization_events()
        if event.asset_key.path[-1] == asset
    )


def list_failed_checks(result):
    return {check.check_name for check in result.get_asset_check_evaluations() if not check.passed}


def hash_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def generate_impressions(day_of_may, row_count=ROWS_PER_DAY):
    """Return one day of May 2017, on which the click probability decreases with the item id."""
    rng = np.random.default_rng(day_of_may)
    rows = pd.DataFrame(
        {
            "user": rng.integers(USER_COUNT, size=row_count),
            "item": rng.integers(ITEM_COUNT, size=row_count),
            "time": MAY_6 + (day_of_may - 6) * DAY + np.arange(row_count) * (DAY // row_count),
        }
    )
    return rows.assign(clicked=(rng.random(row_count) < 0.85 - 0.07 * rows["item"]).astype(int))


def create_project(path):
    """Write May 6 to 10 into `logs/` and May 11 into `pending/`, without running anything."""
    project = PipelineProject.create(path, **DESCRIPTION)
    project.use_test_spark()
    project.write("users.csv", "user,age", *(f"{n},{20 + n * 7 % 60}" for n in range(USER_COUNT)))
    (path / "pending").mkdir()
    for day in range(6, 12):
        directory = path / ("pending" if day == 11 else "logs")
        generate_impressions(day).to_csv(directory / f"impressions_{day:02}.csv", index=False)
    project.settle_files()
    return project


def build_trained_project(path):
    """Promote versions 1, 2 and 3, tested on May 8, 9 and 10."""
    project = create_project(path)
    assert project.run("run", "shop.toml", "--day", "2017-05-08") == 0
    daily_assets = (*FEATURE_ASSETS, "logistic", *PROMOTION_ASSETS)
    assert project.materialize(*daily_assets, partition="2017-05-09").success
    assert project.run("run", "shop.toml") == 0


def get_template(tmp_path_factory, build):
    """Return the project that `build(path)` wrote, once for all workers. Use only copies of it."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent
    root = Path(os.environ.get(CACHE_VARIABLE, root))
    path, marker = root / build.__name__ / "商店 project", root / build.__name__ / "complete"
    with FileLock(root / f"{build.__name__}.lock"):
        if not marker.exists():
            shutil.rmtree(path, ignore_errors=True)
            build(path)
            marker.touch()
    return PipelineProject(path)

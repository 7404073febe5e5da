"""Real `gati` processes that are killed, cannot write, or run concurrently."""

import os
import resource
import signal
import subprocess
import sys

import dagster as dg
import pytest

from ml.serving.rescore import load_served_model
from tests.support.processes import wait_until
from tests.support.projects import build_command
from tests.support.training_runs import create_project

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("spark")]
KILLED_IN_PROMOTION_PROGRAM = """
import os, pathlib, signal
from ml.tracking.registry import Registry
from tests.support.training_runs import PipelineProject

set_alias = Registry.set_alias
def set_alias_and_die(registry, alias, version):
    set_alias(registry, alias, version)
    if alias == "champion":
        os.kill(os.getpid(), signal.SIGKILL)
Registry.set_alias = set_alias_and_die
PipelineProject(pathlib.Path.cwd()).materialize("champion", partition="2017-05-10")
"""


def start_run(project, *options, **popen_options):
    return subprocess.Popen(
        build_command("run", "shop.toml", *options),
        cwd=project.path,
        start_new_session=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **popen_options,
    )


def kill_when(process, condition):
    try:
        wait_until(lambda: condition() or process.poll() is not None, 600, interval=0.05)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL


def test_run_killed_while_writing_a_table_loses_and_repeats_no_row(tmp_path):
    project = create_project(tmp_path)
    lake = project.directory.path / "lake"
    kill_when(start_run(project), lambda: any(lake.glob("raw_*/**/*.parquet")))
    assert project.run("run", "shop.toml") == 0
    counts = project.get_status()["last_run"]["rows"]["impressions"]
    assert counts == {"read": 2000, "kept": 2000, "duplicates": 0, "quarantined": 0}
    with project.open_instance() as instance:
        statuses = [run.status for run in instance.get_runs()]
    assert statuses == [*[dg.DagsterRunStatus.SUCCESS] * 2, dg.DagsterRunStatus.FAILURE]


def test_run_killed_in_training_leaves_the_champion_and_is_closed(trained_project):
    project, tracker = trained_project, trained_project.tracker

    def search_runs(status):
        return tracker.client.search_runs([tracker.experiment_id], f"status = '{status}'")

    kill_when(
        start_run(project, "--set", "training.epochs=9999", "--set", "training.patience=9999"),
        lambda: any("training_loss" in run.data.metrics for run in search_runs("RUNNING")),
    )
    assert project.registry.get_aliases() == {"champion": 3, "challenger": 3, "previous": 2}
    assert project.execute("ingest", {}).success
    assert (len(search_runs("RUNNING")), len(search_runs("KILLED"))) == (0, 1)
    assert project.get_status()["last_run"]["stopped_by"] == "crash"


def test_run_that_cannot_write_exits_with_one_message_and_leaves_the_champion(trained_project):
    """A limit on the file size makes writes fail, as a full disk does."""
    trained_project.deliver()
    trained_project.get_status()  # The copy is relocated before the limit applies.
    process = start_run(
        trained_project,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    output = process.communicate()[0]
    assert (process.returncode, trained_project.registry.get_champion()) == (1, 3)
    assert "Traceback" not in output and len(output.splitlines()) <= 5


def test_run_killed_in_promotion_leaves_a_loadable_champion_and_is_completed(trained_project):
    project, registry = trained_project, trained_project.registry
    assets = ("logistic", "evaluation", "challenger", "gate")
    assert project.materialize(*assets, partition="2017-05-10", seed=1).success
    process = subprocess.run(
        [sys.executable, "-c", KILLED_IN_PROMOTION_PROGRAM],
        cwd=project.path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert process.returncode == -signal.SIGKILL
    assert registry.get_aliases() == {"champion": 4, "challenger": 4, "previous": 2}
    assert load_served_model(registry.get_location(4)).scorer.encoder.requests.columns()

    assert project.materialize("champion", partition="2017-05-10").success
    assert project.get_status()["last_run"]["verdict"] == "promoted"
    assert registry.get_aliases() == {"champion": 4, "challenger": 4, "previous": 3}
    assert "compared with version 3" in registry.get_version(4).description


def test_concurrent_runs_are_not_compared_with_the_same_champion(trained_project):
    processes = [start_run(trained_project, "--set", f"training.seed={seed}") for seed in (1, 2)]
    output = "".join(process.communicate()[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert "Waiting for another run" in output
    decisions = trained_project.manager.log.load()[3:]
    assert [(entry.version, entry.previous_champion) for entry in decisions] == [(4, 3), (5, 4)]

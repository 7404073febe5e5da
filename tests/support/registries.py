"""A project with a real MLflow registry of stub models, which needs no Spark."""

from pathlib import Path

import mlflow

from assets.storage.decisions import GateRecord
from tests.support.training_runs import create_project

REFUSAL = GateRecord(violations={"skill": ["It is no better than chance."]})


def build_registry_project(path):
    """Register versions 1 to 4, tested on May 7 to 10, without a decision."""
    project = create_project(path)
    project.select()
    tracker = project.tracker
    with mlflow.start_run(experiment_id=tracker.experiment_id) as run:
        model = mlflow.pyfunc.log_model(
            name="model",
            python_model=str(Path(__file__).with_name("stub_model.py")),
            pip_requirements=[],
        )
    for version in range(1, 5):
        tags = {"model": "logistic", "day": f"2017-05-{version + 6:02}", "features": f"f{version}"}
        project.registry.create_version(model.model_uri, run.info.run_id, tags)


def promote_versions(project, *versions):
    """Record that each of `versions` passed the gate, in turn."""
    manager = project.manager
    for version in versions:
        manager.record_gate_decision(version, GateRecord(), manager.registry.get_champion())

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import absl.logging
import pytest
from hypothesis import HealthCheck, settings

import ml  # noqa: F401  (turns MLflow's telemetry off before anything imports it)

# absl closes any other stream when a library configures logging, and so would close pytest's.
absl.logging.get_absl_handler().python_handler.setStream(sys.__stderr__)

# Seeded and quick.
settings.register_profile(
    "gati",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("gati")
for variable in ("GATI_HOME", "GATI_WEBHOOK_URL", "DAGSTER_HOME"):
    os.environ.pop(variable, None)


@pytest.fixture(scope="session")
def spark():
    from assets.config.platform import Platform, SparkSettings
    from assets.storage.spark import get_spark_session
    from tests.support.projects import SPARK_TEST_OPTIONS

    return get_spark_session(Platform(spark=SparkSettings(options=SPARK_TEST_OPTIONS)))


@pytest.fixture(scope="session")
def trained_template(spark, tmp_path_factory):
    from tests.support.training_runs import build_trained_project, get_template

    return get_template(tmp_path_factory, build_trained_project)


@pytest.fixture
def trained_project(trained_template, tmp_path):
    """A private copy of a project whose versions 1, 2 and 3 were promoted on May 8, 9 and 10."""
    return trained_template.copy_to(tmp_path / "project")


@pytest.fixture
def registry_project(tmp_path_factory, tmp_path):
    """A private copy of a project with the stub versions 1 to 4, no decision and no table."""
    from tests.support.registries import build_registry_project
    from tests.support.training_runs import get_template

    return get_template(tmp_path_factory, build_registry_project).copy_to(tmp_path / "project")


@pytest.fixture
def alerts(monkeypatch):
    """The JSON bodies that a webhook on loopback has received."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("GATI_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/")
        yield bodies
        server.shutdown()

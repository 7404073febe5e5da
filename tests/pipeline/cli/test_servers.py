from pipeline.cli import servers
from tests.support.processes import find_free_port


def test_ui_starts_dagsters_web_server_and_daemon_directly(registry_project, monkeypatch):
    services = []
    monkeypatch.setattr(servers, "_supervise", lambda entries, *args: services.extend(entries))
    ports = ("--port", find_free_port(), "--mlflow-port", find_free_port())
    assert registry_project.run("ui", *ports) == 0
    modules = {service.arguments[0] for service in services}
    assert modules == {"pipeline.webserver", "dagster._daemon", "mlflow"}

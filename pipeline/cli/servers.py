"""The commands that start servers, on loopback: `ui` and `serve`."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from assets.storage.home import HOME_VARIABLE
from assets.storage.mlflow import open_client, open_registry
from ml.console import console
from ml.errors import InputError
from ml.records import write_atomically
from pipeline.home import open_home

from .options import DEFAULT_HOME, HomeOption, OptionalDatasetArgument, select_existing_dataset
from .output import redirect_output_to_log

HOST = "127.0.0.1"
_STOP_TIMEOUT_SECONDS = 20


class Service(NamedTuple):
    name: str
    arguments: list[str]
    """What follows `python -m`."""
    port: int | None = None
    url_path: str = ""


def ui(
    home_path: HomeOption = DEFAULT_HOME,
    port: Annotated[int, typer.Option(help="Dagster's port.")] = 3000,
    mlflow_port: Annotated[int, typer.Option(help="MLflow's port.")] = 5000,
) -> None:
    """Start Dagster with its schedules and sensors, and MLflow. Stop them with Ctrl-C.

    Example: gati ui --port 3001
    """
    home = open_home(home_path)
    _require_free_ports({"--port": port, "--mlflow-port": mlflow_port})
    with redirect_output_to_log(home) as log_path:
        from pipeline.instance import LOCATION_NAME, get_dagster_home, open_instance

        open_instance(home).dispose()
        open_client(home)
        workspace = get_dagster_home(home) / "workspace.yaml"
        location = {"module_name": "pipeline.definitions", "location_name": LOCATION_NAME}
        write_atomically(workspace, json.dumps({"load_from": [{"python_module": location}]}))
        mlflow = [
            *("mlflow", "server", "--backend-store-uri", home.mlflow_database, "--host", HOST),
            *("--no-serve-artifacts", "--default-artifact-root", home.mlflow_artifacts),
            *("--workers", "1"),
        ]
        services = [
            Service("Dagster", ["pipeline.webserver", str(workspace), str(mlflow_port)], port),
            Service("Dagster's daemon", ["dagster._daemon", "run", "--workspace", str(workspace)]),
            Service("MLflow", mlflow, mlflow_port, "/#/models"),
        ]
        variables = {
            HOME_VARIABLE: str(home.path),
            "DAGSTER_HOME": str(get_dagster_home(home)),
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        _supervise(services, variables, log_path)


def serve(
    dataset: OptionalDatasetArgument = None,
    home: HomeOption = DEFAULT_HOME,
    port: Annotated[int, typer.Option(help="POST requests to /invocations on this port.")] = 5001,
) -> None:
    """Serve the champion over HTTP with MLflow's scoring server. Restart it to get a new one.

    Example: gati serve taobao-ads --port 5001
    """
    selection = select_existing_dataset(dataset, home)
    _require_free_ports({"--port": port})
    with redirect_output_to_log(selection.home) as log_path:
        registry = open_registry(selection.home, selection.config.name)
        version = registry.require_champion()
        arguments = ["mlflow", "models", "serve", "--env-manager", "local", "--host", HOST]
        arguments += ["--model-uri", registry.get_location(version)]
        _supervise(
            [Service(f"Version {version} of {registry.name}", arguments, port)], {}, log_path
        )


def _supervise(services: list[Service], variables: dict[str, str], log_path: Path) -> None:
    """Run the services until one exits or this process is signalled, and then stop them all."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = os.environ | variables | {"PATH": search_path}
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        processes = {}
        for service in services:
            port_option = ["--port", str(service.port)] if service.port else []
            processes[service.name] = subprocess.Popen(
                [sys.executable, "-m", *service.arguments, *port_option],
                env=environment,
                cwd=log_path.parent,
                start_new_session=True,
            )
            stack.callback(_stop_process_group, processes[service.name])
        starting = [service for service in services if service.port]
        while all(process.poll() is None for process in processes.values()):
            for service in [service for service in starting if _is_listening(service.port)]:
                console.print(
                    f"{service.name} is at http://{HOST}:{service.port}{service.url_path}"
                )
                starting.remove(service)
            time.sleep(0.3)
        name = next(name for name, process in processes.items() if process.poll() is not None)
        console.print(f"{name} stopped. See {log_path}", style="red")
        raise typer.Exit(1)


def _stop_process_group(process: subprocess.Popen[bytes]) -> None:
    for signal_number in (signal.SIGINT, signal.SIGKILL):
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal_number)
            process.wait(_STOP_TIMEOUT_SECONDS)


def _require_free_ports(ports: dict[str, int]) -> None:
    for option, port in ports.items():
        try:
            socket.create_server((HOST, port)).close()
        except OSError, OverflowError:
            raise InputError(f"Port {port} is not free. Choose another with {option}.") from None


def _is_listening(port: int | None) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((HOST, port)) == 0

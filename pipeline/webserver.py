"""Dagster's web server, with two more routes that the links in asset metadata point to.

python -m pipeline.webserver WORKSPACE_FILE MLFLOW_PORT --port PORT
"""

from pathlib import Path
from urllib.parse import quote

import dagster as dg
import typer
import uvicorn

# Dagster has no public way to add a route to its web server.
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import WorkspaceFileTarget
from dagster_webserver.app import create_app_from_workspace_process_context
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from assets.orchestration.links import FILES_PATH, MLFLOW_PATH
from assets.storage.home import Home

HOST = "127.0.0.1"
_PUBLIC_DIRECTORIES = ("data_docs", "reports")


def build_routes(home: Home, mlflow_port: int) -> list[Route]:
    def get_file(request: Request) -> Response:
        dataset = request.path_params["dataset"]
        if dataset in home.list_datasets():
            root = home.get_directory(dataset).path.resolve()
            path = (root / request.path_params["path"]).resolve()
            if path.is_file() and any(
                path.is_relative_to(root / name) for name in _PUBLIC_DIRECTORIES
            ):
                return FileResponse(path)
        return PlainTextResponse("There is no such report or Data Docs page.", status_code=404)

    def redirect_to_mlflow(request: Request) -> Response:
        fragment = f"/{quote(request.path_params['path'])}"
        return RedirectResponse(
            request.url.replace(port=mlflow_port, path="/", query="", fragment=fragment)
        )

    return [
        Route(f"{FILES_PATH}/{{dataset}}/{{path:path}}", get_file),
        Route(f"{MLFLOW_PATH}/{{path:path}}", redirect_to_mlflow),
    ]


def main(workspace_file: Path, mlflow_port: int, port: int = 3000) -> None:
    target = WorkspaceFileTarget([str(workspace_file)])
    with (
        dg.DagsterInstance.get() as instance,
        WorkspaceProcessContext(instance, target, version=dg.__version__) as context,
    ):
        app = create_app_from_workspace_process_context(context)
        app.router.routes[:0] = build_routes(Home.from_path(), mlflow_port)
        uvicorn.run(app, host=HOST, port=port, log_level="warning")


if __name__ == "__main__":
    typer.run(main)

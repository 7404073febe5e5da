"""Running Dagster jobs from a command, and exiting with the code of a failed run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from assets.config.loading import format_assignments
from assets.ingestion.manifest import ManifestStore
from assets.orchestration.outcomes import OUTCOME_TAG, RunOutcome
from assets.storage.home import DEMO
from ml.console import console

from .options import Selection
from .output import redirect_output_to_log

if TYPE_CHECKING:
    import dagster as dg

    from assets.orchestration.definitions import DatasetDefinitions

EXIT_CODES = {RunOutcome.BAD_INPUT: 2, RunOutcome.DATA_CHECK: 3, RunOutcome.CRASH: 1}
_MAX_CRASH_LENGTH = 400


@dataclass(frozen=True)
class JobRunner:
    selection: Selection
    log_path: Path

    @property
    def dataset(self) -> DatasetDefinitions:
        from assets.orchestration.definitions import DatasetDefinitions

        return DatasetDefinitions(self.selection.home, self.selection.config)

    def run(self, job_name: str, has_run_resource: bool = True, **options: Any) -> None:
        """Run a job with the command's overrides. `options` are those of `execute_job`."""
        from pipeline.instance import execute_job, open_instance

        settings = {"settings": format_assignments(self.selection.overrides)}
        result = execute_job(
            self.dataset, job_name, settings if has_run_resource else None, **options
        )
        if result.success:
            return
        with open_instance(self.selection.home) as instance:
            run = instance.get_run_by_id(result.run_id)
        outcome = next(
            (outcome for outcome in EXIT_CODES if run and run.tags.get(OUTCOME_TAG) == outcome),
            RunOutcome.CRASH,
        )
        console.print(f"\n{_describe_failure(result, outcome)}", style="red")
        if outcome == RunOutcome.DATA_CHECK:
            console.print(f"The Data Docs are {self.selection.directory.data_docs / 'index.html'}")
        if outcome != RunOutcome.BAD_INPUT:
            console.print(f"The run stopped. The log is {self.log_path}")
        raise typer.Exit(EXIT_CODES[outcome])


@contextmanager
def open_runner(selection: Selection, remember: bool = False) -> Iterator[JobRunner]:
    """Lock and register the data set, so that no other run comes between the command's jobs."""
    from assets.ingestion.inventory import list_file_stats, scan_input
    from assets.ingestion.preflight import check_input

    config, directory = selection.config, selection.directory
    if config.name != DEMO:
        list_file_stats(config)  # A missing input is refused before the home is created.

    def report_wait() -> None:
        console.print(f"Waiting for another run of {config.name} to end.")

    selection.home.create()
    with directory.lock(report_wait):
        manifest = ManifestStore(directory.manifest).load()
        if manifest.input not in (None, config.input):  # A refused --input is not remembered.
            check_input(manifest, scan_input(config, directory.file_cache), config)
        selection.register(remember)
        with redirect_output_to_log(selection.home) as log_path:
            yield JobRunner(selection, log_path)


def _describe_failure(result: dg.ExecuteInProcessResult, outcome: RunOutcome) -> str:
    if outcome == RunOutcome.DATA_CHECK:
        return "\n".join(
            f"{check.asset_key.path[-1]}: {check.description}"
            for check in result.get_asset_check_evaluations()
            if not check.passed
        )
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            return failure.user_failure_data.description or ""
        if failure.error:
            error = failure.error.cause or failure.error
            return " ".join(error.message.split())[:_MAX_CRASH_LENGTH]
    return "The run failed before its first step."

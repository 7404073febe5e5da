"""What every step reports: a line of progress, and the run's outcome if the step fails."""

import copy
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import dagster as dg

from ml.console import console
from ml.errors import InputError

from .alerts import send_alert
from .definitions import DatasetDefinitions
from .outcomes import FAILURES, OUTCOME_TAG, TRAINING_TAG, RunOutcome, TrainingRun

_MAX_MESSAGE_LENGTH = 400
SUMMARY = "summary"
"""The metadata key of a materialization's one-line description."""


def report_step[F: Callable[..., Any]](dataset: DatasetDefinitions) -> Callable[[F], F]:
    """Decorate the function of an asset or op, below Dagster's own decorator."""

    def decorate(function: F) -> F:
        # A generator, because Dagster rejects the return type `MaterializeResult[T]` on a plain
        # function that also reports checks.
        @functools.wraps(function)
        def run_step(*args: Any, **kwargs: Any) -> Iterator[Any]:
            start = time.perf_counter()
            with _classify_errors(dataset) as context:
                output = function(*args, **kwargs)
                results = list(output) if isinstance(output, Iterator) else [output]
            for result in results:
                if result is None:
                    yield dg.Output(None)
                    continue
                _report_result(context, dataset, result, time.perf_counter() - start)
                start = time.perf_counter()
                yield result

        return cast(F, run_step)

    return decorate


def build_check_results(
    violations: Mapping[str, Sequence[str]],
    metadata: Mapping[str, Mapping[str, Any]] | None = None,
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR,
) -> list[dg.AssetCheckResult]:
    """Return a result for each check in `violations`. It passes if its list is empty."""
    return [
        dg.AssetCheckResult(
            check_name=name,
            passed=not messages,
            severity=severity,
            description=" ".join(messages) or None,
            metadata=(metadata or {}).get(name),
        )
        for name, messages in violations.items()
    ]


def update_training_run(dataset: DatasetDefinitions, run_id: str, **fields: Any) -> None:
    """Make `run_id` the last training run, and set `fields` on its record."""
    record = TrainingRun.load_if_exists(dataset.directory.last_run)
    if record is None or record.dagster_run != run_id:
        record = TrainingRun(dagster_run=run_id)
    copy.replace(record, **fields).save(dataset.directory.last_run)


@contextmanager
def _classify_errors(dataset: DatasetDefinitions) -> Iterator[dg.OpExecutionContext]:
    context = dg.OpExecutionContext.get()
    try:
        yield context
    except InputError as error:
        _record_failure(
            context,
            dataset,
            RunOutcome.BAD_INPUT,
            [str(error)],
            getattr(error, "summaries", [str(error)]),
        )
        raise dg.Failure(str(error), allow_retries=False) from None
    except Exception as error:
        name = type(error).__name__
        message = f"{name}: {str(error).strip()[:_MAX_MESSAGE_LENGTH]}"
        # The message of a library's exception may quote a row, so the alert omits it.
        summary = f"{name} in the step {context.op.name}."
        _record_failure(context, dataset, RunOutcome.CRASH, [message], [summary])
        raise


def _report_result(
    context: dg.OpExecutionContext,
    dataset: DatasetDefinitions,
    result: dg.MaterializeResult[Any],
    seconds: float,
) -> None:
    key, metadata = result.asset_key or context.asset_key, result.metadata or {}
    blocking_checks = {spec.name for spec in context.assets_def.check_specs if spec.blocking}
    failed = [check for check in result.check_results if not check.passed]
    errors = [
        f"{key.path[-1]}: {check.description}"
        for check in failed
        if check.check_name in blocking_checks
    ]
    if errors:
        _record_failure(context, dataset, RunOutcome.DATA_CHECK, errors, errors)
    mark = "✗" if errors else "!" if failed else "✓"
    console.print(f"{mark} {key.path[-1]:<18}{seconds:5.0f} s  {metadata[SUMMARY]}")


def _record_failure(
    context: dg.OpExecutionContext,
    dataset: DatasetDefinitions,
    outcome: RunOutcome,
    errors: list[str],
    alert_reasons: list[str],
) -> None:
    """Only a run's first failure is recorded."""
    run = context.instance.get_run_by_id(context.run_id)
    assert run is not None
    if run.tags.get(OUTCOME_TAG) in FAILURES:
        return
    context.instance.add_run_tags(run.run_id, {OUTCOME_TAG: outcome.value})
    send_alert(dataset.name, outcome, alert_reasons, run.run_id)
    is_training_asset = context.has_assets_def and context.assets_def.partitions_def is not None
    if is_training_asset or TRAINING_TAG in run.tags:
        update_training_run(dataset, run.run_id, failure=outcome, errors=errors)

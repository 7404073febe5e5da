"""Passing small typed values between assets, as a JSON file for each asset and partition."""

from pathlib import Path
from typing import cast, get_args

import dagster as dg

from assets.storage.home import Home
from ml.records import Record

PARTITION_TAG = "dagster/partition"


class RecordIOManager(dg.IOManager):
    """Stores a `Record`. An input that is annotated `T | None` is None if it was never stored."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def handle_output(self, context: dg.OutputContext, value: Record | None) -> None:
        if value is not None:
            path = self._get_path(context.asset_key, context.step_context)
            value.save(path)

    def load_input(self, context: dg.InputContext) -> Record | None:
        annotation = context.dagster_type.typing_type
        record_type, *optional = get_args(annotation) or [annotation]
        path = self._get_path(context.asset_key, context.step_context)
        if not path.exists() and not optional:
            raise dg.Failure(
                f"Materialize {context.asset_key.to_user_string()} for {path.parent.name} first.",
                allow_retries=False,
            )
        return record_type.load_if_exists(path)

    def _get_path(self, key: dg.AssetKey, step: dg.StepExecutionContext) -> Path:
        dataset, asset = key.path
        return self._home.get_directory(dataset).outputs / step.partition_key / f"{asset}.json"


def assign_partition(context: dg.AssetExecutionContext, partition_key: str) -> None:
    """Give a partition to a run that was launched without one, for this and all later steps."""
    context.instance.add_run_tags(context.run.run_id, {PARTITION_TAG: partition_key})
    # The steps share this copy of the run, and Dagster fails a step that has a partitioned input
    # unless the copy has the tag.
    cast(dict[str, str], context.run.tags)[PARTITION_TAG] = partition_key

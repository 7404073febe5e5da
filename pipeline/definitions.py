"""What Dagster loads: every data set of the home in GATI_HOME, or the demo if it has none."""

import logging
from collections.abc import Iterable

import dagster as dg

from assets.orchestration.definitions import DatasetDefinitions
from assets.orchestration.io_manager import RecordIOManager
from assets.orchestration.resources import (
    DeltaResource,
    MlflowResource,
    RunResource,
    SparkResource,
)
from assets.storage.home import DEMO, Home
from ml.errors import InputError

from .home import open_home
from .jobs import define_dataset
from .schedules import define_schedules
from .sensors import define_new_files_sensor, define_registry_sensor


def merge_definitions(home: Home, parts: Iterable[dg.Definitions]) -> dg.Definitions:
    """Add the resources. All steps run in one process, which starts Spark and TensorFlow once."""
    resources = {
        "run": RunResource.configure_at_launch(home=home),
        "spark": SparkResource(home=home),
        "delta": DeltaResource(home=home),
        "mlflow": MlflowResource(home=home),
        "io_manager": RecordIOManager(home),
    }
    shared = dg.Definitions(resources=resources, executor=dg.in_process_executor)
    return dg.Definitions.merge(shared, *parts)


def build_definitions(home: Home) -> dg.Definitions:
    parts = []
    for name in home.list_datasets() or [DEMO]:
        try:
            dataset = DatasetDefinitions(home, home.load_config(name))
        except InputError as error:  # One invalid description must not stop the other data sets.
            logging.getLogger(__name__).error("%s is not loaded: %s", name, error)
            continue
        parts += [
            define_dataset(dataset),
            dg.Definitions(sensors=[define_registry_sensor(dataset)]),
        ]
        if name != DEMO:
            sensors = [define_new_files_sensor(dataset)]
            parts.append(dg.Definitions(schedules=define_schedules(dataset), sensors=sensors))
    return merge_definitions(home, parts)


@dg.definitions
def definitions() -> dg.Definitions:
    return build_definitions(open_home())

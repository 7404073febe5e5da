"""MLflow's models-from-code entry point. It runs as a script and imports its package by name."""

from importlib import import_module
from pathlib import Path

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext


class ClickPythonModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        module = import_module(f"{context.model_config['package']}.serving.served_model")
        # Do not rename `served`: `load_served_model` reads it on models from every release.
        self.served = module.ServedModel(Path(context.artifacts["scorer"]))

    def predict(
        self, context: PythonModelContext, model_input: pd.DataFrame, params: object = None
    ) -> pd.DataFrame:
        return self.served.predict(model_input)


set_model(ClickPythonModel())

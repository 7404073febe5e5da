"""An MLflow model from code that loads without TensorFlow."""

import mlflow


class StubModel(mlflow.pyfunc.PythonModel):
    served = None


mlflow.models.set_model(StubModel())

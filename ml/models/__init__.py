"""The model architectures. Each module is named after its `ModelName` and defines `Network`."""

from importlib import import_module

from ..settings import ModelName
from .base import ClickModel


def get_model_class(name: ModelName) -> type[ClickModel]:
    return import_module(f".{name.replace('-', '_')}", __name__).Network

"""Inferring a description from data frames."""

import tomllib
from pathlib import Path

import pandas as pd

from assets.config.loading import Settings
from pipeline.schema_inference.inference import infer_description


def infer_from_frames(directory: Path, frames: dict[str, pd.DataFrame]) -> tuple[Settings, str]:
    """Write each frame as `<key>.csv`, and return the inferred settings and the messages."""
    for name, frame in frames.items():
        path = directory / f"{name}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(path, index=False)
    description = infer_description(str(directory), directory / "shop.toml")
    return tomllib.loads(description.toml), "\n".join(description.messages)

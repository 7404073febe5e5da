"""What every report on a data set must say about its data."""

from pathlib import Path

from assets.config.dataset import DatasetConfig


def list_caveats(config: DatasetConfig) -> list[str]:
    caveats = []
    if config.input and Path(config.input, "truth.json").exists():
        caveats.append("These logs are generated, so the metrics say nothing of a real shop.")
    if config.shape == "events":
        caveats.append("The negatives are sampled, not observed: these are not true click rates.")
    return caveats

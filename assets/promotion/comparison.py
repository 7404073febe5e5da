"""Computing the gate's metrics: challenger and champion score the test rows from raw values."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from assets.features.records import DataSplit
from assets.storage.directory import DatasetDirectory
from expectations.gate_metrics import GateMetrics, compute_group_metrics
from ml.errors import ScoringError
from ml.serving.rescore import score_in_subprocess
from ml.tracking.registry import Registry

from .champion import parse_day_tag
from .records import Challenger

# Above this, each scoring process takes 2 GiB, and two at once would set the run's peak memory.
_MAX_ROWS_FOR_CONCURRENT_SCORING = 100_000
_BASE_TIMEOUT_SECONDS, _MIN_ROWS_PER_SECOND = 600, 200


def compute_gate_metrics(
    challenger: Challenger,
    champion: int | None,
    registry: Registry,
    requests_uri: str,
    directory: DatasetDirectory,
) -> GateMetrics:
    """A scoring process that is killed or times out raises: it says nothing about the model."""
    split = challenger.feature_set.split
    examples = challenger.selection.best.load_test_scores(directory)
    versions, champion_error = [challenger.version], None
    if champion and is_newer(registry.get_version(champion).tags, split):
        champion_error = (
            f"The champion (version {champion}) is newer. An old day never displaces it."
        )
    elif champion:
        versions.append(champion)
    worker_count = 1 if len(examples) > _MAX_ROWS_FOR_CONCURRENT_SCORING else 2
    with ThreadPoolExecutor(worker_count) as pool:
        futures = [
            pool.submit(
                _score_examples, registry.get_location(version), requests_uri, split, examples
            )
            for version in versions
        ]
    max_score_difference = scoring_error = None
    try:
        max_score_difference = float(
            np.abs(futures[0].result() - examples["score"].to_numpy()).max()
        )
    except ScoringError as error:
        scoring_error = str(error)
    for future in futures[1:]:
        try:
            examples = examples.assign(champion=future.result())
        except ScoringError as error:
            champion_error = (
                f"The champion (version {champion}) cannot score the test rows: {error}. To "
                f"replace it anyway, run `gati promote {challenger.version} --reason ...`."
            )
    return GateMetrics(
        suite_results=challenger.feature_set.load_suite_results(directory),
        max_score_difference=max_score_difference,
        scoring_error=scoring_error,
        champion_version=champion,
        champion_error=champion_error,
        groups=compute_group_metrics(examples),
    )


def is_newer(champion_tags: dict[str, str], split: DataSplit) -> bool:
    """Return whether the champion was fitted on test rows of `split`, or tested on a later day."""
    champion_day = parse_day_tag(champion_tags)
    if champion_day is None or split.day is None:
        return False
    return champion_day > split.day or int(champion_tags["test_from"]) > split.test_from


def _score_examples(
    location: str, requests_uri: str, split: DataSplit, examples: pd.DataFrame
) -> np.ndarray:
    """Return the scores in the order of `examples`, with NaN for a row that got none."""
    timeout_seconds = _BASE_TIMEOUT_SECONDS + len(examples) / _MIN_ROWS_PER_SECOND
    scores = score_in_subprocess(location, requests_uri, split.conditions["test"], timeout_seconds)
    keys = ["request_id", "slot"]
    return examples[keys].merge(scores, "left", keys, validate="1:1")["score"].to_numpy()

"""Measures the test AUC of gati and of the peers on directories of CSV files.

python -m benchmarks.accuracy [--seeds 0,1,2] [--no-peers] DATA_DIRECTORY...

Each directory has a `split.json` with the keys `validation_from` and `test_from`. Its name selects
the default parts and refresh intervals.
"""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple, get_args

import numpy as np
import typer

from ml.schema import ALL
from ml.settings import Signal

from .measurement import (
    PEERS_PYTHON,
    VERDICT_EXIT_CODES,
    measure_gati,
    measure_module,
    print_header,
    print_row,
)

EXPORT_PEER_TITLES = {
    "lightgbm": "LightGBM on gati's features",
    "din": "DeepCTR-Torch DIN",
    "dien": "DeepCTR-Torch DIEN",
}
COUNTER_PEER = "lightgbm-counters"
PEER_PARTS = [COUNTER_PEER, *EXPORT_PEER_TITLES]
PARTS = ["gati-rs", "id-models", "signals", *PEER_PARTS]

RATING_DATASETS = {"movielens", "beauty", "clothing"}
RATING_PARTS = [part for part in PARTS if part != COUNTER_PEER]
IMPRESSION_LOG_PARTS = ["gati-rs", COUNTER_PEER]

DEFAULT_REFRESH_SECONDS = 86_400
REFRESH_SECONDS_BY_DATASET = {"ebnerd": [DEFAULT_REFRESH_SECONDS, 3_600]}


class Result(NamedTuple):
    validation_auc: float
    test_auc: float
    calibration: float | None
    """Predicted clicks divided by observed clicks, on the test split."""
    seconds: float


@dataclass(frozen=True)
class Benchmark:
    """One data set. Its runs share a home, so the tables and the features are built once."""

    data_directory: Path
    work_directory: Path
    refresh_seconds: int

    @property
    def name(self) -> str:
        return self.data_directory.name

    @property
    def description_path(self) -> Path:
        return self.work_directory / f"{self.name}.toml"

    @property
    def home(self) -> Path:
        return self.work_directory / "home"

    def list_settings(self) -> list[str]:
        split = json.loads((self.data_directory / "split.json").read_text())
        settings = [f"split.{key}={value}" for key, value in split.items()]
        if self.refresh_seconds != DEFAULT_REFRESH_SECONDS:
            settings.append(f"counters.refresh_seconds={self.refresh_seconds}")
        return settings

    def write_description(self) -> None:
        measure_gati("init", self.data_directory, "--output", self.description_path, "--force")

    def evaluate_model(self, model: str, *settings: str) -> Result:
        """Run `gati run` with the additional `settings`, and read the model's metrics."""
        dataset_arguments = [self.description_path, "--home", self.home]
        options = [f"--set={setting}" for setting in (*self.list_settings(), *settings)]
        run = measure_gati(
            "run", *dataset_arguments, "--models", model, *options, exit_codes=VERDICT_EXIT_CODES
        )
        status = json.loads(measure_gati("status", *dataset_arguments, "--json").stdout)
        last_run = status["last_run"]
        if last_run["stopped_by"]:
            raise RuntimeError(
                f"`gati run` of {self.name} stopped ({last_run['stopped_by']}): "
                f"{' '.join(last_run['reasons'])}"
            )
        metrics = last_run["models"][model]
        validation, test = metrics["validation"][ALL], metrics["test"][ALL]
        return Result(validation["auc"], test["auc"], test["calibration"], run.seconds)

    def print_result(self, title: str, result: Result) -> None:
        is_default = self.refresh_seconds == DEFAULT_REFRESH_SECONDS
        print_row(
            self.name if is_default else f"{self.name}, refresh {self.refresh_seconds} s",
            title,
            f"{result.validation_auc:.4f}",
            f"{result.test_auc:.4f}",
            "" if result.calibration is None else f"{result.calibration:.3f}",
            f"{result.seconds:.0f}",
        )


def evaluate_seeds(benchmark: Benchmark, seeds: list[int]) -> None:
    results = []
    for seed in seeds:
        results.append(benchmark.evaluate_model("gati-rs", f"training.seed={seed}"))
        benchmark.print_result(f"gati-rs, seed {seed}", results[-1])
    if len(seeds) > 1:
        mean = Result(*np.mean(np.array(results), axis=0))
        benchmark.print_result(f"gati-rs, mean of {len(seeds)} seeds", mean)


def evaluate_id_models(benchmark: Benchmark) -> None:
    for model in ("din", "dien"):
        result = benchmark.evaluate_model(model, "model.signals=[]", "model.inputs=ids")
        benchmark.print_result(f"{model}, ids and categories only", result)


def evaluate_signals(benchmark: Benchmark) -> None:
    """Enable the signal groups cumulatively. All groups together are the default model."""
    signals = get_args(Signal)
    for count in range(len(signals)):
        title = f"gati-rs, + {signals[count - 1]}" if count else "gati-rs, without signals"
        result = benchmark.evaluate_model("gati-rs", f"model.signals={json.dumps(signals[:count])}")
        benchmark.print_result(title, result)


def evaluate_export_peers(benchmark: Benchmark, peer_names: list[str]) -> None:
    """Evaluate the peers on the feature set of the last `gati run`."""
    path = benchmark.work_directory / f"{benchmark.name}.npz"
    measure_module("export", benchmark.description_path, benchmark.home, path)
    for name in peer_names:
        peer = measure_module("peers.exported_features", name, path, python=PEERS_PYTHON)
        result = Result(peer.result["validation_auc"], peer.result["test_auc"], None, peer.seconds)
        benchmark.print_result(EXPORT_PEER_TITLES[name], result)


def evaluate_counter_peer(benchmark: Benchmark) -> None:
    arguments = benchmark.data_directory, benchmark.refresh_seconds
    peer = measure_module("peers.lightgbm_counters", *arguments, python=PEERS_PYTHON)
    metrics = peer.result
    benchmark.print_result(
        f"LightGBM on point-in-time counters ({metrics['cpu_seconds']:.0f} CPU s)",
        Result(
            metrics["validation_auc"], metrics["test_auc"], metrics["calibration"], peer.seconds
        ),
    )


def run_benchmark(benchmark: Benchmark, parts: list[str], seeds: list[int]) -> None:
    export_peer_names = [name for name in EXPORT_PEER_TITLES if name in parts]
    if set(parts) - {COUNTER_PEER}:
        benchmark.write_description()
    if "gati-rs" in parts:
        evaluate_seeds(benchmark, seeds)
    elif export_peer_names:  # They need the feature set of a run.
        evaluate_seeds(benchmark, seeds[:1])
    if export_peer_names:
        evaluate_export_peers(benchmark, export_peer_names)
    if COUNTER_PEER in parts:
        evaluate_counter_peer(benchmark)
    if "id-models" in parts:
        evaluate_id_models(benchmark)
    if "signals" in parts:
        evaluate_signals(benchmark)


def get_default_parts(dataset: str) -> list[str]:
    return RATING_PARTS if dataset in RATING_DATASETS else IMPRESSION_LOG_PARTS


def get_default_intervals(dataset: str) -> list[int]:
    return REFRESH_SECONDS_BY_DATASET.get(dataset, [DEFAULT_REFRESH_SECONDS])


def parse_integers(text: str, option: str, min_value: int) -> list[int]:
    values = text.split(",")
    if not all(value.isdecimal() and int(value) >= min_value for value in values):
        message = f"expected comma-separated integers of at least {min_value}; received {text!r}"
        raise typer.BadParameter(message, param_hint=option)
    return list(map(int, values))


def parse_parts(text: str) -> list[str]:
    parts = text.split(",")
    if not set(parts) <= set(PARTS):
        message = f"expected names among {','.join(PARTS)}; received {text!r}"
        raise typer.BadParameter(message, param_hint="--parts")
    return parts


def main(
    data_directories: Annotated[
        list[Path], typer.Argument(exists=True, file_okay=False, resolve_path=True)
    ],
    seeds: Annotated[str, typer.Option(help="The seeds of gati-rs, with commas.")] = "0,1,2",
    parts: Annotated[
        str | None, typer.Option(help=f"With commas, among: {', '.join(PARTS)}.")
    ] = None,
    peers: Annotated[bool, typer.Option(help="Run the peers among the parts.")] = True,
    refresh_seconds: Annotated[
        str | None,
        typer.Option(help="The shared counters' refresh intervals, with commas. Each is run."),
    ] = None,
    work_directory: Annotated[
        Path | None,
        typer.Option(resolve_path=True, help="Keep the home here, so that a later run resumes."),
    ] = None,
) -> None:
    """Print the validation and test AUC of each model on each data set."""
    selected_seeds = parse_integers(seeds, "--seeds", 0)
    selected_parts = parse_parts(parts) if parts else None
    intervals = parse_integers(refresh_seconds, "--refresh-seconds", 1) if refresh_seconds else None
    print_header("Data", "Model", "Validation AUC", "Test AUC", "Predicted / observed", "Seconds")
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = work_directory or Path(temporary_directory)
        work_directory.mkdir(parents=True, exist_ok=True)
        for data_directory in data_directories:
            name = data_directory.name
            dataset_parts = selected_parts or get_default_parts(name)
            if not peers:
                dataset_parts = [part for part in dataset_parts if part not in PEER_PARTS]
            for interval in intervals or get_default_intervals(name):
                benchmark = Benchmark(data_directory, work_directory, interval)
                run_benchmark(benchmark, dataset_parts, selected_seeds)


if __name__ == "__main__":
    typer.run(main)

"""Runs the speed benchmarks. gati and each peer are measured sequentially on the same machine.

python -m benchmarks.speed [models] [taobao-ads] [taobao-mobile] [steps]
"""

import os
import sys
from collections.abc import Callable

from ml.system import configure_environment

from . import scale
from .measurement import PEERS_PYTHON, Measurement, measure_module, print_header, print_row
from .workload import FULL_ITEM_COUNT

BILSTM_MFLOP_PER_REQUEST = 177
ALL_THREADS = {"TF_NUM_INTRAOP_THREADS": "0"}


def measure_stock_keras(*arguments: object) -> list[Measurement]:
    """Measure under TensorFlow's default variables, gati's, and gati's with `ALL_THREADS`."""
    configure_environment()
    gati_variables = {name: value for name, value in os.environ.items() if name.startswith("TF_")}
    return [
        measure_module("peers.stock_keras", *arguments, environment=environment)
        for environment in ({}, gati_variables, gati_variables | ALL_THREADS)
    ]


def print_throughputs(title: str, peers: dict[str, Measurement], gati: Measurement) -> None:
    fastest_peer = max(peers.values(), key=lambda peer: peer.result)
    print_row(
        title,
        "; ".join(f"{name} {peer.result:,.0f}/s" for name, peer in peers.items()),
        f"{gati.result:,.0f}/s",
        f"{gati.result / fastest_peer.result:.1f}×",
        f"{fastest_peer.peak_gib:.1f} / {gati.peak_gib:.1f}",
    )


def compare_gati_rs_training(request_size: int) -> float:
    """Return gati's throughput in requests per second."""
    peers = measure_stock_keras("train", FULL_ITEM_COUNT, request_size)
    gati = measure_module(
        "model_speed", "train", "gati-rs", FULL_ITEM_COUNT, request_size, 2048 * request_size
    )
    print_throughputs(
        f"Train GATI-RS, paper's size, requests of {request_size}",
        {"stock Keras": max(peers, key=lambda peer: peer.result)},
        gati,
    )
    return gati.result / request_size


def compare_torch_training(name: str, libraries: list[str], impression_count: int) -> None:
    for item_count, request_size in ((20_000, 4), (20_000, 1), (FULL_ITEM_COUNT, 4)):
        arguments = name, item_count, request_size
        peers = {
            library: measure_module("peers.torch_speed", library, *arguments, python=PEERS_PYTHON)
            for library in libraries
        }
        gati = measure_module("model_speed", "train", *arguments, impression_count)
        title = f"Train {name.upper()}, {item_count:,} items, requests of {request_size}"
        print_throughputs(title, peers, gati)


def compare_ranking() -> None:
    peer = min(measure_stock_keras("rank"), key=lambda peer: peer.result)
    gati = measure_module("model_speed", "rank")
    in_process_ms, http_ms = gati.result["in_process_ms"], gati.result["http_ms"]
    print_row(
        "Rank 500 candidates",
        f"stock Keras {peer.result:.0f} ms",
        f"{in_process_ms:.1f} ms",
        f"{peer.result / in_process_ms:.0f}×",
        f"{peer.peak_gib:.1f} / {gati.peak_gib:.1f}",
    )
    print_row(
        "The same over HTTP",
        f"in process {in_process_ms:.1f} ms",
        f"{http_ms:.1f} ms; 5,000 candidates in {gati.result['http_5000_ms']:.0f} ms",
        f"{http_ms / in_process_ms:.1f}× the latency",
        "",
    )


def compare_models() -> None:
    print_header("Task", "Peer", "gati", "Ratio", "Peak GiB, peer / gati")
    request_rates = [compare_gati_rs_training(request_size) for request_size in (4, 1)]
    compare_torch_training("din", ["deepctr", "rechub"], 40_960)
    compare_torch_training("dien", ["deepctr"], 10_240)
    compare_ranking()
    gigaflops = measure_module("model_speed", "flops", environment=ALL_THREADS).result
    max_request_rate = 1000 * gigaflops / BILSTM_MFLOP_PER_REQUEST
    utilizations = " and ".join(f"{rate / max_request_rate:.0%}" for rate in request_rates)
    print(
        f"\nThe Bi-LSTM's compute bound is {max_request_rate:,.0f} requests per second. "
        f"gati reaches {utilizations} of it with requests of 4 and 1."
    )


PARTS: dict[str, Callable[[], None]] = {
    "models": compare_models,
    "taobao-ads": lambda: scale.compare_sizes(scale.measure_ads),
    "taobao-mobile": lambda: scale.compare_sizes(scale.measure_mobile),
    "steps": lambda: print(measure_module("steps").stdout),
}


def main(part_names: list[str]) -> None:
    if unknown_names := [name for name in part_names if name not in PARTS]:
        sys.exit(f"Expected parts among {', '.join(PARTS)}; received {', '.join(unknown_names)}.")
    for name in part_names or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])

"""Measuring the time and memory of a subprocess, and printing results as Markdown tables."""

import json
import os
import platform
import shlex
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

REPOSITORY_ROOT = Path(__file__).parent.parent
PEERS_PYTHON = os.environ.get("PEERS_PYTHON", str(REPOSITORY_ROOT / ".venv-peers/bin/python"))
GATI_EXECUTABLE = Path(sys.executable).with_name("gati")
VERDICT_EXIT_CODES = (0, 3)
"""The exit codes of `gati run` for a promotion and for a refusal."""

# Importing `ml` sets TensorFlow's variables. They are removed so that a peer has its own defaults.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
_SAMPLING_INTERVAL_SECONDS = 0.25
_MAX_ERROR_LENGTH = 3000


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_gib: float
    """The peak of the summed resident memory of the process and its descendants."""
    stdout: str

    @property
    def result(self) -> Any:
        """The JSON value on the last line of `stdout`."""
        return json.loads(self.stdout.splitlines()[-1])


def measure_command(
    *command: object, exit_codes: tuple[int, ...] = (0,), environment: dict[str, str] | None = None
) -> Measurement:
    """Run `command` with the additional variables in `environment`.

    Raises:
        RuntimeError: With the end of standard error, if the exit code is not in `exit_codes`.
    """
    arguments = list(map(str, command))
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(
            arguments,
            stdout=stdout,
            stderr=stderr,
            cwd=REPOSITORY_ROOT,
            env=_ENVIRONMENT | (environment or {}),
        )
        while True:
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                resident_bytes = sum(member.memory_info().rss for member in processes)
                peak_bytes = max(peak_bytes, resident_bytes)
            with suppress(psutil.TimeoutExpired):
                exit_code = process.wait(_SAMPLING_INTERVAL_SECONDS)
                break
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if exit_code not in exit_codes:
            raise RuntimeError(
                f"`{shlex.join(arguments)}` exited with code {exit_code}:\n"
                f"{stderr.read()[-_MAX_ERROR_LENGTH:]}"
            )
        return Measurement(seconds, peak_bytes / 2**30, stdout.read())


def measure_gati(*arguments: object, exit_codes: tuple[int, ...] = (0,)) -> Measurement:
    return measure_command(GATI_EXECUTABLE, *arguments, exit_codes=exit_codes)


def measure_module(
    name: str,
    *arguments: object,
    python: str = sys.executable,
    environment: dict[str, str] | None = None,
) -> Measurement:
    """Run the module `benchmarks.<name>` with the interpreter `python`."""
    return measure_command(python, "-m", f"benchmarks.{name}", *arguments, environment=environment)


def print_row(*values: object) -> None:
    print("|", " | ".join(map(str, values)), "|", flush=True)


def print_header(*titles: str) -> None:
    """Print the machine's specification and a table's header."""
    memory_gib = psutil.virtual_memory().total / 2**30
    print(f"\n{os.cpu_count()} cores ({platform.machine()}), {memory_gib:.0f} GiB\n")
    print_row(*titles)
    print_row(*["---"] * len(titles))

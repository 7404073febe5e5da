"""The terminal's streams. Libraries write to a log file, and only our own messages are shown."""

import datetime as dt
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from assets.storage.home import Home
from ml.console import console
from ml.errors import InputError

stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_MAX_ERROR_LENGTH = 300


def create_table(*headers: str) -> Table:
    return Table(*headers, box=box.SIMPLE_HEAD, pad_edge=False)


def format_error(error: BaseException) -> str:
    """Return one line that names the root cause of an unexpected `error`, and its log file."""
    notes, cause = getattr(error, "__notes__", []), error
    while cause.__cause__ is not None:
        cause = cause.__cause__
    message = (str(cause).strip().splitlines() or [""])[0][:_MAX_ERROR_LENGTH].rstrip(".")
    return " ".join([f"{type(cause).__name__}: {message}.", *notes])


@contextmanager
def redirect_output_to_log(home: Home) -> Iterator[Path]:
    """Redirect file descriptors 1 and 2, because the JVM and TensorFlow bypass `sys.stdout`."""
    home.create()
    path = home.path / "logs" / f"{dt.datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}.log"
    path.parent.mkdir(exist_ok=True)
    originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with (
        path.open("a") as log,
        open(originals[2], "w", encoding="utf-8", closefd=False) as terminal,
    ):
        _duplicate_descriptors(dict.fromkeys(originals, log.fileno()))
        console.file = terminal
        try:
            yield path
        except InputError, typer.Exit:
            raise
        except Exception as error:
            with suppress(OSError):
                os.write(2, traceback.format_exc().encode())
            error.add_note(f"The log is {path}")
            raise
        finally:
            console.file = None  # type: ignore[assignment]
            _duplicate_descriptors(originals)
    for descriptor in originals.values():
        os.close(descriptor)


def _duplicate_descriptors(targets: dict[int, int]) -> None:
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # The disk is full. Discard the buffer, or it would reach the terminal.
            with Path(os.devnull).open("w") as null:
                os.dup2(null.fileno(), descriptor)
                stream.flush()
        os.dup2(targets[descriptor], descriptor)

"""Starting and stopping servers on loopback."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

HOST = "127.0.0.1"
_START_TIMEOUT_SECONDS, _STOP_TIMEOUT_SECONDS, _POLL_INTERVAL_SECONDS = 240, 60, 0.3


def find_free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


@contextmanager
def run_server(command: Sequence[object], **popen_options: Any) -> Iterator[None]:
    """Run `command` for the duration of the block."""
    with subprocess.Popen(list(map(str, command)), **popen_options) as process:
        try:
            yield
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_TIMEOUT_SECONDS)
            process.kill()


def retry_connection[T](connect: Callable[[], T], error_type: type[Exception] = OSError) -> T:
    """Call `connect` until it does not raise `error_type`, and return its result."""
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while True:
        try:
            return connect()
        except error_type as error:
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"The server was not ready after {_START_TIMEOUT_SECONDS} s."
                ) from error
        time.sleep(_POLL_INTERVAL_SECONDS)

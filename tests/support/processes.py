"""Processes that a test starts and stops, on loopback."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def start_process(command, **options):
    process = subprocess.Popen(command, **options)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)


def wait_until(get_value, timeout=240, interval=0.3, ignored_errors=OSError):
    """Return the first truthy result of `get_value`."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with suppress(ignored_errors):
            if value := get_value():
                return value
        time.sleep(interval)
    raise TimeoutError(f"The condition was still false after {timeout} s.")

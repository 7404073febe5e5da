"""The files of one data set inside the home, and the lock that serializes its runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

PIN_FILE = "pinned"
"""In the directory of a feature set that maintenance must not delete."""


@dataclass(frozen=True)
class DatasetDirectory:
    path: Path

    @property
    def registration(self) -> Path:
        return self.path / "dataset.json"

    @property
    def manifest(self) -> Path:
        return self.path / "manifest.db"

    @property
    def file_cache(self) -> Path:
        return self.path / "file_cache.json"

    @property
    def decisions(self) -> Path:
        return self.path / "decisions.db"

    @property
    def last_run(self) -> Path:
        return self.path / "last_training_run.json"

    @property
    def data_docs(self) -> Path:
        return self.path / "data_docs"

    @property
    def reports(self) -> Path:
        return self.path / "reports"

    @property
    def outputs(self) -> Path:
        """The values that assets pass to each other, in a subdirectory for each partition."""
        return self.path / "outputs"

    @property
    def feature_sets(self) -> Path:
        """The encoder and the trained models of each feature set, in a subdirectory by its id."""
        return self.path / "runs"

    def get_report_path(self, version: int) -> Path:
        return self.reports / f"{version}.html"

    def get_monitoring_path(self, challenger_version: int) -> Path:
        """The monitoring result of the day on which `challenger_version` was evaluated."""
        return self.path / "monitoring" / f"{challenger_version}.json"

    def get_suite_result_path(self, table: str, content_hash: str) -> Path:
        return self.path / "checks" / table / f"{content_hash}.json"

    def is_locked(self) -> bool:
        try:
            with self._get_lock().acquire(timeout=0):
                return False
        except Timeout:
            return True

    @contextmanager
    def lock(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Hold the data set's write lock. `on_wait` is called if another process holds it.

        The operating system releases the lock when its holder dies.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        lock = self._get_lock()
        try:
            lock.acquire(timeout=0)
        except Timeout:
            on_wait()
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _get_lock(self) -> FileLock:
        # A singleton is reentrant, so a Dagster run can start inside a command that holds it.
        return FileLock(self.path / "lock", thread_local=False, is_singleton=True)

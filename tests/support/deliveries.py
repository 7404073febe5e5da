"""An input directory that changes as shops' do, with a reference of the rows it must yield."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from ml.errors import InputError
from tests.support.projects import DAY, IMPRESSIONS, MAY_6, Project

ROWS_PER_DELIVERY = 4


@dataclass
class LogFile:
    """Appends and corrections keep `lineage`, so the reference knows which rows they supersede."""

    lineage: int
    rows: list[tuple[str, int, int]]
    """Each is `(user, time, label)`."""
    is_bad: bool = False
    is_ingested: bool = False
    """Its name and content are those of the last ingest."""
    has_pending_correction: bool = False


@dataclass
class Deliveries:
    project: Project
    files: dict[str, LogFile] = field(default_factory=dict)
    accepted: dict[int, list[tuple[str, int, int]]] = field(default_factory=dict)
    directory_name: str = "logs"
    features: dict[str, str] = field(default_factory=dict)
    counter: itertools.count = field(default_factory=itertools.count)

    def __post_init__(self):
        self.directory.mkdir(parents=True)
        self._write_description()

    @property
    def directory(self):
        return self.project.path / self.directory_name

    def count_expected_rows(self):
        return Counter(row for rows in self.accepted.values() for row in rows)

    def deliver(self, name=None, has_late_row=False):
        """Write the next day's rows under a new name, or over the file `name`."""
        rows = self._generate_rows()
        if has_late_row:
            rows.append((f"late{next(self.counter)}", MAY_6 + 1, 1))
        self._write(name or self._generate_name(), LogFile(next(self.counter), rows))

    def deliver_bad_file(self, name=None):
        file = LogFile(next(self.counter), self._generate_rows(), is_bad=True)
        self._write(name or self._generate_name(), file)

    def append(self, name):
        self.files[name].rows = self.files[name].rows + self._generate_rows()
        self._write(name, self.files[name])

    def correct(self, name):
        """Export the same period again, with each label flipped and one row removed."""
        file = self.files[name]
        rows = sorted(((user, time, 1 - label) for user, time, label in file.rows), key=_get_time)
        file.rows, file.has_pending_correction = (
            (rows[:-2] + rows[-1:] if len(rows) > 3 else rows),
            True,
        )
        self._write(name, file)

    def rename(self, name, new_name=None):
        new_name = new_name or self._generate_name()
        (self.directory / name).replace(self.directory / new_name)
        self.files[new_name] = self.files.pop(name)
        self.files[new_name].is_ingested = False

    def rotate(self, name):
        """The log grows, moves to `<name>.1`, and starts again."""
        self.append(name)
        self.rename(name, f"{name}.1")
        self.deliver(name)

    def archive(self, name):
        (self.directory / name).unlink()
        del self.files[name]

    def move_directory(self):
        new_name = f"logs{next(self.counter)}"
        self.directory.rename(self.project.path / new_name)
        self.directory_name = new_name
        self._write_description()

    def toggle_feature(self):
        self.features = {} if self.features else {"price": "numeric"}
        self._write_description()

    def ingest(self, run_ingest):
        """Call `run_ingest(*assignments)`, check its refusals, and update the reference."""
        message = _get_error_message(run_ingest)
        if "shares no file" in message:
            message = _get_error_message(run_ingest, "ingest.keep_previous_input=true")
        bad_names = [name for name, file in self.files.items() if file.is_bad]
        if self.files:  # A new input without files is refused too.
            assert bool(message) == bool(bad_names), message
            assert len(bad_names) > 5 or all(name in message for name in bad_names), message
        for file in self.files.values():
            file.is_ingested, file.has_pending_correction = True, False
            if not file.is_bad:
                self.accepted[file.lineage] = file.rows

    def _generate_rows(self):
        day = next(self.counter)
        return [
            (f"u{day}-{index}", MAY_6 + day * DAY + index * 60, index % 2)
            for index in range(ROWS_PER_DELIVERY)
        ]

    def _generate_name(self):
        return f"impressions_{next(self.counter)}.log"

    def _write(self, name, file):
        lines = [
            f"{user},x,{time},{'maybe' if file.is_bad else label},5"
            for user, time, label in file.rows
        ]
        (self.directory / name).write_text("\n".join(["user,item,time,clicked,price", *lines, ""]))
        self.files[name], file.is_ingested = file, False

    def _write_description(self):
        # With duplicates kept, a doubled row cannot be hidden by deduplication.
        table = IMPRESSIONS | {"duplicates": "keep", "features": self.features}
        self.project.describe(input=self.directory_name, impressions=table)


def _get_time(row):
    return row[1]


def _get_error_message(run_ingest, *assignments):
    try:
        run_ingest(*assignments)
    except InputError as error:
        return str(error)
    return ""

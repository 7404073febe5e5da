"""Listing input files, and opening them through compression and archives."""

import bz2
import glob
import gzip
import hashlib
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, cast

from assets.config.tables import TableConfig
from ml.errors import InputError


class FileFormat(Enum):
    DELIMITED = auto()
    JSON_LINES = auto()
    PARQUET = auto()


_FORMATS = {
    **dict.fromkeys(
        (".csv", ".tsv", ".txt", ".tab", ".psv", ".dat", ".log", ""), FileFormat.DELIMITED
    ),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), FileFormat.JSON_LINES),
    ".parquet": FileFormat.PARQUET,
}
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", *(f".tar{suffix}" for suffix in _DECOMPRESSORS))
_TEMPORARY_SUFFIXES = (".tmp", ".temp", ".part", ".partial", ".crdownload", ".filepart", "~")
_DOCUMENTATION_NAME = re.compile(
    r"(readme([._-][a-z]{2})?|licen[cs]e(-(mit|apache|bsd|gpl))?)(\.(txt|md|rst))?"
)
# A counter or a date after the extension: `x.log.1`, `x.csv.2027-01-01`, `x.log-20270101`.
_ROTATED_NAME = re.compile(r"(?P<name>.+?(?=\.)|.+\.[a-z][a-z0-9]*)[._-]\d[\d._:t-]*")
_HASH_LENGTH = 24
_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


class InputFile(NamedTuple):
    """A file, or a member of an archive."""

    path: Path
    name: str
    """The POSIX path relative to the input. For a member it is `<archive>/<member>`."""
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.member else str(self.path)

    @property
    def format(self) -> FileFormat:
        base_name, _ = _split_name(self.member or self.path.name)
        return _FORMATS.get(PurePosixPath(base_name).suffix, FileFormat.DELIMITED)

    def matches(self, pattern: str) -> bool:
        """Test the glob `pattern`, ignoring case, against the relative path and the file name.

        The rotation suffix and the compression suffix are optional: `x.csv.2.gz` matches `*.csv`.
        """
        path = PurePosixPath(self.name.casefold())
        base_name, compression = _split_name(path.name)
        return any(
            fnmatchcase(candidate, pattern.casefold())
            for name in (path.name, base_name + compression, base_name)
            for candidate in (name, str(path.parent / name))
        )

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the decompressed content. Read errors are raised as `InputError`."""
        _, compression = _split_name(self.member or self.path.name)
        with _translate_read_errors(self), self._open_compressed() as stream:
            if compression:
                with _DECOMPRESSORS[compression](stream) as decompressed:
                    yield decompressed
            else:
                yield stream

    def compute_hash_and_size(self) -> tuple[str, int]:
        """Both are of the decompressed content, so compressing or archiving changes neither."""
        with self.open() as stream:
            digest = hashlib.file_digest(cast(Any, stream), "sha256")
            return digest.hexdigest()[:_HASH_LENGTH], stream.tell()

    @contextmanager
    def _open_compressed(self) -> Iterator[IO[bytes]]:
        if self.member is None:
            with self.path.open("rb") as stream:
                yield stream
        elif self.path.suffix.lower() == ".zip":
            with zipfile.ZipFile(self.path) as archive:
                try:
                    member = archive.open(self.member)
                except RuntimeError as error:  # Encryption, or an unsupported compression method.
                    raise InputError(f"{self} cannot be read: {error}. Extract it.") from None
                with member:
                    yield member
        else:
            with tarfile.open(self.path) as tar:
                entry = next(entry for entry in tar if entry.name == self.member)
                yield cast(IO[bytes], tar.extractfile(entry))


def list_paths(location: str) -> dict[str, Path]:
    """Return the non-hidden files of `location` (a file, directory or glob), by relative path."""
    root = Path(location)
    if root.is_file():
        return {root.name: root}
    if root.is_dir():
        matches = glob.glob(f"{glob.escape(location)}/**", recursive=True)  # noqa: PTH207
    else:
        matches = glob.glob(location, recursive=True)  # noqa: PTH207
        root = next(parent for parent in root.parents if parent.is_dir())
    if not matches:
        raise InputError(f"{location} does not exist. --input must be a file, directory or glob.")
    paths = map(Path, sorted(matches))
    return {path.relative_to(root).as_posix(): path for path in paths if path.is_file()}


def list_hidden_names(location: str) -> list[str]:
    """Return the hidden files and directories that `list_paths` omits from a directory."""
    return sorted(glob.glob("**/.*", root_dir=location, recursive=True))  # noqa: PTH207


def list_members(name: str, path: Path) -> list[InputFile]:
    """Return every file in the archive at `path`, or the file itself if it is not an archive.

    An archive that has a skip reason, such as a hidden one, is returned unopened.
    """
    file = InputFile(path, name)
    if not _is_archive(name) or get_skip_reason(name):
        return [file]
    with _translate_read_errors(file):
        if name.lower().endswith(".zip"):
            with zipfile.ZipFile(path) as archive:
                members = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        else:
            with tarfile.open(path) as tar:
                members = [entry.name for entry in tar if entry.isfile()]
    return [InputFile(path, f"{name}/{member}", member) for member in members]


def list_table_files(name: str, path: Path) -> list[InputFile]:
    """Return those of `list_members(name, path)` that may be tables."""
    return [file for file in list_members(name, path) if get_skip_reason(file.name) is None]


def get_skip_reason(name: str) -> str | None:
    """Return why `name` is not read, as a clause; or None for a possible table or an archive.

    Args:
        name: An `InputFile.name`.
    """
    path = PurePosixPath(name.lower())
    base_name, _ = _split_name(path.name)
    if path.name.startswith("."):
        return "it is a hidden file"
    if (
        path.name.startswith("~$")
        or base_name.endswith(_TEMPORARY_SUFFIXES)
        or "_temporary" in path.parts
    ):
        return "it is a temporary file"
    if _DOCUMENTATION_NAME.fullmatch(base_name):
        return "it is documentation"
    if base_name == "_success":
        return "it is a job's completion marker"
    if base_name == "truth.json":
        return "it is the ground truth of `gati generate`"
    if _is_archive(name):
        if any(_is_archive(directory) for directory in path.parent.parts):
            return "it is an archive inside an archive; extract it"
        return None
    suffix = PurePosixPath(base_name).suffix
    if suffix not in _FORMATS:
        return f"the format {suffix} is not supported; export tables as CSV, JSON lines or Parquet"
    return None


def match_table(file: InputFile, tables: dict[str, TableConfig]) -> str | None:
    """Return the table with the longest pattern that `file`, or else its archive, matches."""
    for candidate in (file, InputFile(file.path, file.path.name)):
        matches = [
            (len(pattern), name)
            for name, table in tables.items()
            for pattern in table.files
            if candidate.matches(pattern)
        ]
        if matches:
            return max(matches)[1]
    return None


def _is_archive(name: str) -> bool:
    return name.lower().endswith(_ARCHIVE_SUFFIXES)


def _split_name(name: str) -> tuple[str, str]:
    """Return the lower-case file name without rotation and compression, and the latter's suffix.

    Both `x.csv.2.gz` and `x.csv.gz.2` give `("x.csv", ".gz")`.
    """
    name = _strip_rotation(PurePosixPath(name).name.lower())
    suffix = PurePosixPath(name).suffix
    if suffix in _DECOMPRESSORS:
        return _strip_rotation(name.removesuffix(suffix)), suffix
    return name, ""


def _strip_rotation(name: str) -> str:
    match = _ROTATED_NAME.fullmatch(name)
    return match["name"] if match else name


@contextmanager
def _translate_read_errors(file: InputFile) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        raise InputError(
            f"{file} cannot be read: {error}. If it is corrupt or truncated, export it again."
        ) from None

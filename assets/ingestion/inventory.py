"""Scanning the input: each table's files with their content hashes, and the skipped files."""

import copy
import hashlib
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from assets.config.dataset import DatasetConfig
from assets.readers.columns import TableColumns
from assets.readers.files import InputFile, get_skip_reason, list_members, list_paths, match_table
from assets.readers.rows import READER_VERSION
from ml.errors import InputError
from ml.records import Record, compute_hash

from .manifest import Source
from .planning import Inventory

_CHUNK_BYTES = 1 << 20
_DIALECT_SETTINGS = {"encoding", "decimal", "header", "time_format", "year"}


class CachedMember(Record):
    name: str
    member: str | None
    content_hash: str | None = None
    size: int = 0


class CachedFile(Record):
    size: int
    modified_ns: int
    members: list[CachedMember]


class FileCache(Record):
    """Avoids decompressing and hashing a file whose size and modification time are unchanged."""

    files: dict[str, CachedFile] = {}


@dataclass(frozen=True)
class InputScan:
    inventory: Inventory
    files: dict[str, InputFile]
    """A file for each source id of the inventory."""
    skipped: dict[str, str]
    """By name, why a file is not ingested."""
    errors: dict[str, str]
    """By name, why a file that belongs to a table cannot be opened."""


def list_file_stats(config: DatasetConfig) -> dict[str, tuple[int, int]]:
    """Return each file's size and modification time in nanoseconds, without opening any."""
    stats = {name: path.stat() for name, path in list_paths(_get_location(config)).items()}
    return {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}


def is_settled(modified_ns: int, config: DatasetConfig) -> bool:
    return not 0 <= time.time() - modified_ns / 1e9 < config.night.settle_seconds


def scan_input(
    config: DatasetConfig, cache_path: Path | None = None, settled_only: bool = False
) -> InputScan:
    """With `settled_only`, a file that changed within `night.settle_seconds` is skipped."""
    location = _get_location(config)
    cache = (cache_path and FileCache.load_if_exists(cache_path)) or FileCache()
    reader_hashes = {table: _compute_reader_hash(config, table) for table in config.tables}
    sources: dict[str, Source] = {}
    files: dict[str, InputFile] = {}
    cached_files, skipped, errors = {}, {}, {}
    has_unknown_content = False
    for name, path in list_paths(location).items():
        stat, cache_key = path.stat(), f"{path} as {name}"
        if reason := get_skip_reason(name):
            skipped[name] = reason
            continue
        if settled_only and not is_settled(stat.st_mtime_ns, config):
            skipped[name], has_unknown_content = "it is still being written", True
            continue
        cached = cache.files.get(cache_key)
        is_whole_input = path == Path(location)
        try:
            if not cached or (cached.size, cached.modified_ns) != (stat.st_size, stat.st_mtime_ns):
                members = [
                    CachedMember(name=file.name, member=file.member)
                    for file in list_members(name, path)
                ]
                cached = CachedFile(
                    size=stat.st_size, modified_ns=stat.st_mtime_ns, members=members
                )
            members = []
            table_count = sum(not get_skip_reason(member.name) for member in cached.members)
            for member in cached.members:
                file = InputFile(path, member.name, member.member)
                table = match_table(file, config.tables)
                if table is None and is_whole_input and table_count == 1:
                    table = config.primary_table
                if (reason := get_skip_reason(member.name)) or table is None:
                    skipped[member.name] = reason or "it matches no table's `files`"
                else:
                    member = member if member.content_hash else _hash_member(member, file)
                    source = _build_source(member, file, table, config, reader_hashes[table])
                    if source.id in sources:
                        source = copy.replace(source, names=[*sources[source.id].names, file.name])
                    sources[source.id] = source
                    files.setdefault(source.id, file)
                members.append(member)
            cached_files[cache_key] = copy.replace(cached, members=members)
        except InputError as error:
            if is_whole_input or match_table(InputFile(path, name), config.tables):
                errors[name], has_unknown_content = str(error), True
            else:
                skipped[name] = "it is damaged, and matches no table's `files`"
    if cache_path and cached_files != cache.files:
        FileCache(files=cached_files).save(cache_path)
    inventory = Inventory(location, sources, is_fully_hashed=not has_unknown_content)
    return InputScan(inventory, files, skipped, errors)


def find_prefixes(file: InputFile, size: int, candidates: Iterable[Source]) -> list[str]:
    """Return the ids of the `candidates` whose content is the start of `file`, of `size` bytes."""
    shorter = sorted((source for source in candidates if 0 < source.size < size), key=_get_size)
    if not shorter:
        return []
    source_ids, digest, position = [], hashlib.sha256(), 0
    with file.open() as stream:
        for source in shorter:
            while chunk := stream.read(min(source.size - position, _CHUNK_BYTES)):
                digest.update(chunk)
                position += len(chunk)
            if digest.hexdigest().startswith(source.content_hash):
                source_ids.append(source.id)
    return source_ids


def _get_size(source: Source) -> int:
    return source.size


def _hash_member(member: CachedMember, file: InputFile) -> CachedMember:
    content_hash, size = file.compute_hash_and_size()
    return copy.replace(member, content_hash=content_hash, size=size)


def _build_source(
    member: CachedMember, file: InputFile, table: str, config: DatasetConfig, reader_hash: str
) -> Source:
    test_pattern = config.tables[table].test_files
    is_test = bool(test_pattern and file.matches(test_pattern))
    return Source(
        id=compute_hash(member.content_hash, is_test, reader_hash),
        table=table,
        content_hash=str(member.content_hash),
        size=member.size,
        names=[file.name],
        is_test=is_test,
    )


def _compute_reader_hash(config: DatasetConfig, table: str) -> str:
    """Hash all that decides a file's raw rows, the reader's version included."""
    columns = TableColumns.from_config(config, table)
    dialect = columns.table.model_dump(include=_DIALECT_SETTINGS)
    return compute_hash(READER_VERSION, table, columns.sources, sorted(columns.numeric), dialect)


def _get_location(config: DatasetConfig) -> str:
    if config.input is None:
        raise InputError(f"{config.name} has no input yet. Give its files with --input.")
    return config.input

"""Which sources to add, keep and replace, as pure functions from a manifest to a manifest.

An ingest calls `stage_files`, reads and validates the staged sources, and calls `accept_sources`.
Nothing here infers a deletion from a name or a path.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from ml.errors import InputError

from .corrections import Overlap, do_times_overlap, find_corrected_range
from .manifest import (
    SNAPSHOT_KEYS,
    Manifest,
    Replacement,
    Source,
    SourceStatistics,
    Status,
)


@dataclass(frozen=True)
class Inventory:
    """The content of the input now."""

    location: str
    sources: dict[str, Source] = field(default_factory=dict)
    is_fully_hashed: bool = True
    """False if a file is still growing or cannot be hashed: its content may be any source."""


def is_unrelated_input(manifest: Manifest, inventory: Inventory) -> bool:
    """Return whether the input has another location and shares no content with the manifest."""
    accepted_hashes = {source.content_hash for source in manifest.select_sources(Status.ACCEPTED)}
    if not accepted_hashes or manifest.input == inventory.location:
        return False
    return accepted_hashes.isdisjoint(source.content_hash for source in inventory.sources.values())


def require_recoverable(manifest: Manifest, previous_hashes: Set[str], location: str) -> None:
    """Raise unless the previous input still has every source that `location` would replace."""
    lost = [
        source
        for source in manifest.select_sources(Status.ACCEPTED)
        if source.content_hash not in previous_hashes and not source.is_replaced
    ]
    if lost:
        row_count = sum(source.statistics.row_count for source in lost)
        raise InputError(
            f"{location} shares no file with the previous input, {manifest.input}. Using only "
            f"its files would delete {row_count:,} rows whose files are gone, such as "
            f"{lost[0].name}. "
            "To add the new files to those rows, run again with "
            "--set ingest.keep_previous_input=true. To delete them, use "
            "--set ingest.forget_deleted=true."
        )


def stage_files(manifest: Manifest, inventory: Inventory) -> Manifest:
    """Record which sources are present, stage new and refused ones, and drop absent refusals."""
    withdrawn_hashes = {source.content_hash for source in manifest.select_sources(Status.WITHDRAWN)}
    present_hashes = {source.content_hash for source in inventory.sources.values()}
    sequence = max((source.precedence[1] for source in manifest.sources.values()), default=0)
    updated, removed = [], []
    for file in inventory.sources.values():
        source = manifest.sources.get(file.id)
        if file.content_hash in withdrawn_hashes:
            continue
        if source and source.status == Status.ACCEPTED:
            updated.append(copy.replace(source, names=file.names, is_present=True))
        else:
            sequence += 1
            precedence = (strip_suffixes(max(file.names)), sequence)
            staged = copy.replace(file, precedence=precedence)
            if source:  # Its earlier raw and quarantined rows must be replaced.
                statistics = SourceStatistics(bad_row_count=source.statistics.bad_row_count)
                staged = copy.replace(
                    staged, has_raw_rows=source.has_raw_rows, statistics=statistics
                )
            updated.append(staged)
    for source in manifest.sources.values():
        if source.id in inventory.sources:
            continue
        if source.status == Status.WITHDRAWN:
            is_obsolete = inventory.is_fully_hashed and source.content_hash not in present_hashes
        elif source.status == Status.ACCEPTED:
            is_gone = inventory.is_fully_hashed and source.content_hash not in present_hashes
            is_obsolete = is_gone and source.failed_check is not None
        else:
            is_obsolete = True
        updated.append(copy.replace(source, is_present=False))
        if is_obsolete:
            removed.append(source.id)
    return remove_sources(manifest.update_sources(updated), removed)


def list_arrivals(manifest: Manifest) -> list[Source]:
    """Return the valid staged sources, and replaced sources whose file is back in the input."""
    return manifest.select_sources(Status.STAGED) + [
        source
        for source in manifest.select_sources(Status.ACCEPTED)
        if source.is_present and source.replacements
    ]


def list_predecessors(manifest: Manifest, arrivals: Iterable[Source]) -> list[tuple[str, str]]:
    """Pair the id of each arrival with each absent source of its name that it overlaps in time."""
    absent_by_name: dict[tuple[str, str], list[Source]] = {}
    for old in manifest.select_sources(Status.ACCEPTED):
        if not old.is_present and not old.is_replaced:
            for name in old.names:
                absent_by_name.setdefault((old.table, name), []).append(old)
    pairs = (
        (new.id, old.id)
        for new in arrivals
        for name in new.names
        for old in absent_by_name.get((new.table, name), [])
        if do_times_overlap(old.statistics, new.statistics) and not is_reread(old, new)
    )
    return list(dict.fromkeys(pairs))


def is_reread(old: Source, new: Source) -> bool:
    """Return whether `new` is the content of `old` under another reader configuration."""
    has_same_name = not set(old.names).isdisjoint(new.names)
    return old.content_hash == new.content_hash and (old.table == new.table or has_same_name)


def accept_sources(
    manifest: Manifest,
    inventory: Inventory,
    overlaps: Mapping[tuple[str, str], Sequence[Overlap]],
    prefixes: Mapping[str, list[str]],
    forget_absent: bool = False,
    replaces_all_sources: bool = False,
) -> Manifest:
    """Accept the staged sources, and apply what each replaces.

    Args:
        manifest: After validation, so that each refused source has its status.
        inventory: As passed to `stage_files`.
        overlaps: By `(new id, old id)`, for the predecessors of each arrival in a log table.
        prefixes: By new id, the absent sources whose bytes are the start of its file.
        forget_absent: Remove the sources whose files are gone.
        replaces_all_sources: Remove all absent sources, but only if no file is refused.
    """
    is_clean = inventory.is_fully_hashed and not manifest.select_sources(Status.REFUSED)
    if replaces_all_sources and not is_clean:
        return manifest
    arrivals = list_arrivals(manifest)
    predecessors = list_predecessors(manifest, arrivals)
    manifest = manifest.update_sources(
        copy.replace(source, status=Status.ACCEPTED, replacements=[]) for source in arrivals
    )
    manifest = _supersede_reread_sources(manifest, arrivals)
    for new in arrivals:
        for old_id in prefixes.get(new.id, []):
            manifest = _apply_extension(manifest, manifest.sources[old_id], new)
    for new_id, old_id in predecessors:
        new, old = manifest.sources[new_id], manifest.sources[old_id]
        # A file that only grew corrects nothing under a name that it has taken by rotation.
        prefix_names = {
            name for old_id in prefixes.get(new_id, []) for name in manifest.sources[old_id].names
        }
        is_rotated = bool(prefix_names) and prefix_names.isdisjoint(new.names)
        if old.status != Status.ACCEPTED or old.is_replaced or is_rotated:
            continue
        if new.table in SNAPSHOT_KEYS:
            manifest = _add_replacement(manifest, old, Replacement(source_id=new_id))
        elif time_range := find_corrected_range(new, overlaps[new_id, old_id]):
            manifest = _add_replacement(manifest, old, _get_replacement(old, new_id, *time_range))
    if is_clean and (forget_absent or replaces_all_sources):
        accepted = manifest.select_sources(Status.ACCEPTED)
        manifest = remove_sources(manifest, [old.id for old in accepted if not old.is_present])
    return copy.replace(manifest, input=inventory.location)


def remove_sources(
    manifest: Manifest, source_ids: Iterable[str], status: Status = Status.PENDING_DELETION
) -> Manifest:
    """Remove sources, and restore the rows that they replaced unless they were replaced too."""
    for source_id in source_ids:
        manifest = _supersede(manifest, source_id, manifest.sources[source_id].replacements, status)
    return manifest


def drop_deleted_sources(manifest: Manifest) -> Manifest:
    """Drop the entries of removed sources, after their raw rows have been deleted."""
    sources = {
        source.id: source
        for source in manifest.sources.values()
        if source.status != Status.PENDING_DELETION
    }
    return copy.replace(manifest, sources=sources)


def _supersede_reread_sources(manifest: Manifest, arrivals: Iterable[Source]) -> Manifest:
    absent_by_hash: dict[str, list[Source]] = {}
    for source in manifest.select_sources(Status.ACCEPTED):
        if not source.is_present:
            absent_by_hash.setdefault(source.content_hash, []).append(source)
    for arrival in arrivals:
        for old in absent_by_hash.get(arrival.content_hash, []):
            if is_reread(old, arrival):
                new = copy.replace(
                    manifest.sources[arrival.id],
                    precedence=old.precedence,
                    snapshot_days=old.snapshot_days,
                    ingestion_watermarks=old.ingestion_watermarks,
                )
                manifest = _supersede(
                    manifest.update_sources([new]), old.id, [Replacement(source_id=new.id)]
                )
    return manifest


def _apply_extension(manifest: Manifest, old: Source, new: Source) -> Manifest:
    """`new` starts with the bytes of `old`, so it holds all of its rows."""
    if old.status != Status.ACCEPTED:
        return manifest
    if set(new.statistics.click_rate_outlier_days) <= set(old.statistics.click_rate_outlier_days):
        return _supersede(manifest, old.id, [Replacement(source_id=new.id)])
    # The appended rows may still fail a data check, so the replacement must be reversible.
    return _add_replacement(manifest, old, Replacement(source_id=new.id))


def _get_replacement(old: Source, new_id: str, first_time: int, last_time: int) -> Replacement:
    is_covered = first_time <= old.statistics.first_time and old.statistics.last_time <= last_time
    if is_covered and not old.replacements:
        return Replacement(source_id=new_id)  # This also covers bad rows, which may have no time.
    return Replacement(source_id=new_id, first_time=first_time, last_time=last_time)


def _add_replacement(manifest: Manifest, old: Source, replacement: Replacement) -> Manifest:
    replacements = [*old.replacements, replacement]
    return manifest.update_sources([copy.replace(old, replacements=replacements)])


def _supersede(
    manifest: Manifest,
    old_id: str,
    successors: list[Replacement],
    status: Status = Status.PENDING_DELETION,
) -> Manifest:
    """Retire `old_id`. Its replacements of other sources continue only inside `successors`."""
    updated = [copy.replace(manifest.sources[old_id], status=status, replacements=[])]
    for source in manifest.sources.values():
        if inherited := [entry for entry in source.replacements if entry.source_id == old_id]:
            intersections = [
                Replacement(
                    source_id=successor.source_id,
                    first_time=max(entry.first_time, successor.first_time),
                    last_time=min(entry.last_time, successor.last_time),
                )
                for entry in inherited
                for successor in successors
                if successor.source_id != source.id
            ]
            replacements = [entry for entry in source.replacements if entry.source_id != old_id]
            replacements += [
                entry for entry in intersections if entry.first_time <= entry.last_time
            ]
            updated.append(copy.replace(source, replacements=replacements))
    return manifest.update_sources(updated)


def strip_suffixes(name: str) -> str:
    directory, separator, file_name = name.rpartition("/")
    return directory + separator + (file_name.partition(".")[0] or file_name)

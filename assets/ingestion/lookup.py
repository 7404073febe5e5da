"""Finding the sources that a command line names."""

from pathlib import Path

from assets.config.loading import suggest_name
from assets.readers.files import list_table_files
from ml.errors import InputError

from .manifest import Manifest, Source, Status


def find_sources(manifest: Manifest, reference: str) -> list[Source]:
    """Resolve a source's id, its name in the input, or the path of a file with its content.

    An archive gives all of its members. A name that several contents have had gives the one that
    is in the input now.
    """
    accepted, path = manifest.select_sources(Status.ACCEPTED), Path(reference).expanduser()
    if sources := [source for source in accepted if source.id == reference]:
        return sources
    if path.is_file():
        hashes = {file.compute_hash_and_size()[0] for file in list_table_files(path.name, path)}
        if sources := [source for source in accepted if source.content_hash in hashes]:
            return sources
        raise InputError(f"The content of {path} is not ingested. `gati sources` lists what is.")
    if members := [source for source in accepted if source.name.startswith(f"{reference}/")]:
        return members
    all_sources = manifest.sources.values()
    named = [source for source in all_sources if reference in source.names]
    named = named or [source for source in all_sources if _has_base_name(source, reference)]
    for source in named:
        # The name also belongs to earlier contents, which may have no other copy.
        if source.status != Status.ACCEPTED:
            raise InputError(
                f"{source.name} is {source.status}, so it has no rows to withdraw. For an earlier "
                "file of that name, give its id, which `gati sources` lists."
            )
    if not named:
        hint = suggest_name(reference, [source.name for source in accepted])
        raise InputError(f"No ingested file is named {reference}.{hint} `gati sources` lists them.")
    present = [source for source in named if source.is_present]
    if len(sources := present or named) > 1:
        raise InputError(
            f"{len(sources)} ingested files have the name {reference}. Give the id of one, which "
            "`gati sources` lists."
        )
    return sources


def _has_base_name(source: Source, base_name: str) -> bool:
    return any(name.rpartition("/")[2] == base_name for name in source.names)

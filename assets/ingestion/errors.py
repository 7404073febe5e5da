"""The error of an ingest that refused files."""

from collections.abc import Iterable, Mapping

from ml.errors import InputError

from .manifest import RefusalCause, Source

_MAX_MESSAGES = 5


class RefusedFilesError(InputError):
    """The message may quote rows. `summaries` name only the files and the causes."""

    def __init__(self, sources: Iterable[Source], unreadable: Mapping[str, str]) -> None:
        refusals = [
            (source.name, source.refusal.cause, source.refusal.message)
            for source in sources
            if source.refusal
        ]
        refusals += [(name, RefusalCause.UNREADABLE, text) for name, text in unreadable.items()]
        messages = [message for *_, message in refusals[:_MAX_MESSAGES]]
        if len(refusals) > _MAX_MESSAGES:
            messages.append(f"`gati sources` lists all {len(refusals):,} refused files.")
        super().__init__("\n".join(messages))
        self.summaries = [
            f"{name} was refused: {cause}." for name, cause, _ in refusals[:_MAX_MESSAGES]
        ]

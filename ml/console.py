"""The console for progress output. The CLI attaches it to the terminal."""

from rich.console import Console

# Markup is disabled so that brackets in file and column names are printed literally.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def format_count(count: int, noun: str) -> str:
    """Return, for example, `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"

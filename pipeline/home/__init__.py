"""Opening a home, which first upgrades its format and adapts it to a new path. Quick to import."""

from pathlib import Path

from filelock import FileLock

from assets.storage.home import FORMAT_VERSION, Home


def open_home(path: Path | str | None = None) -> Home:
    """Each change is repeatable and is recorded last, so an interrupted call is completed later."""
    home = Home.from_path(path)
    if home.get_format_version() is None or _is_current(home):
        return home
    from .format_1 import find_previous_location, upgrade_home
    from .relocation import relocate_home

    with FileLock(home.path / "upgrade.lock"):
        previous_path = home.get_saved_location() or find_previous_location(home) or home.path
        # Relocation overwrites format 1's only record of this path, which a retry needs.
        home.save_location(previous_path)
        if previous_path != home.path:
            relocate_home(home, previous_path)
        if home.get_format_version() != FORMAT_VERSION:
            upgrade_home(home, previous_path)
            home.save_format_version()
        home.save_location(home.path)
    return home


def _is_current(home: Home) -> bool:
    return home.get_format_version() == FORMAT_VERSION and home.get_saved_location() == home.path

"""Markdown for MLflow's and Dagster's pages."""

import re

_SPECIAL_CHARACTERS = re.compile(r"[\\`*\[\]<>&#|~]|(?<!\w)_|_(?!\w)")


def escape_markdown(text: str) -> str:
    """Return `text` as one line in which nothing renders as a link, an image or a tag."""
    return " ".join(_SPECIAL_CHARACTERS.sub(lambda match: f"&#{ord(match[0])};", text).split())

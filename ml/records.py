"""The base class of settings and stored records, with atomic writes and stable hashes."""

import hashlib
import json
import os
import uuid
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python


class Record(BaseModel):
    """An immutable model that rejects unknown keys. Derive a changed copy with `copy.replace`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, ser_json_inf_nan="constants", defer_build=True
    )

    if TYPE_CHECKING:  # pydantic hides its own definition from type checkers.

        def __replace__(self, **changes: object) -> Self: ...

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=1, by_alias=True))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    @classmethod
    def load_if_exists(cls, path: Path) -> Self | None:
        return cls.load(path) if path.exists() else None


def write_atomically(path: Path, text: str) -> None:
    """Replace `path` with `text`. An interrupted write leaves the previous content intact."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with temporary_path.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def compute_hash(*values: object) -> str:
    """Return a 12-digit hash of JSON-serializable `values` that is stable across processes."""
    text = json.dumps(to_jsonable_python(values), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@cache
def compute_code_hash() -> str:
    """Hash the source of the `ml` package. Weights are valid only for the code that fitted them."""
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return compute_hash([path.read_text("utf-8") for path in paths])

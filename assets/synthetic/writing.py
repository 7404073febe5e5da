"""Writing CSV files in Tianchi's dialect, without overwriting real logs."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from ml.errors import InputError

from .ground_truth import GROUND_TRUTH_FILE, GroundTruth

# Both layouts are checked, because `GROUND_TRUTH_FILE` marks the whole directory as synthetic.
_LOG_PATTERNS = (
    "raw_sample.csv",
    "ad_feature.csv",
    "user_profile.csv",
    "behavior_log.csv",
    "Part1-*.csv",
)


def write_dataset(output_directory: Path, write_logs: Callable[[Path], GroundTruth]) -> GroundTruth:
    """Generate files into `output_directory`, and record their hashes in its ground truth.

    Args:
        output_directory: The destination. It is created if necessary.
        write_logs: Writes the files into the staging directory that it receives, so that an
            interrupted call leaves no partial file in `output_directory`.

    Raises:
        InputError: `output_directory` has a log that was not generated, or was modified since.
    """
    file_hashes = _verify_existing_files(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output_directory, prefix=".staging-") as staging_directory:
        ground_truth = write_logs(Path(staging_directory))
        paths = sorted(Path(staging_directory).iterdir())
        file_hashes |= {path.name: _compute_file_hash(path) for path in paths}
        ground_truth = ground_truth.model_copy(update={"file_hashes": file_hashes})
        for path in paths:
            path.replace(output_directory / path.name)
        ground_truth.save(output_directory / GROUND_TRUTH_FILE)
    return ground_truth


def write_header(path: Path, header: str) -> None:
    path.write_text(f"{header}\n")


def append_rows(path: Path, *columns: np.ndarray | pa.Array) -> None:
    """Append one unquoted line per element of `columns`. Null is written as an empty field."""
    if not len(columns[0]):
        return
    texts = [pa.array(column).cast(pa.string()).fill_null("") for column in columns]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*texts, ","), "", "\n")
    _validity, _offsets, content = lines.buffers()
    with path.open("ab") as file:
        file.write(content[: pc.sum(pc.binary_length(lines)).as_py()])


def _verify_existing_files(directory: Path) -> dict[str, str]:
    """Return the hashes of the logs in `directory`, all of which must be generated ones."""
    ground_truth_path = directory / GROUND_TRUTH_FILE
    try:
        ground_truth = GroundTruth.load_if_exists(ground_truth_path)
    except ValidationError:
        raise InputError(
            f"{ground_truth_path} was not written by `gati generate`. Choose an empty directory."
        ) from None
    expected_hashes = ground_truth.file_hashes if ground_truth else {}
    file_hashes = {}
    for path in sorted(path for pattern in _LOG_PATTERNS for path in directory.glob(pattern)):
        expected_hash = expected_hashes.get(path.name)
        if expected_hash is None or _compute_file_hash(path) != expected_hash:
            raise InputError(
                f"{path} may be a real log: {GROUND_TRUTH_FILE} does not list it as generated "
                "with this content. Choose an empty directory, or remove the file."
            )
        file_hashes[path.name] = expected_hash
    return file_hashes


def _compute_file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""Writing a table to a file in the format that its suffix names."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ml.errors import InputError

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
# The start of a text that a spreadsheet would run as a formula. A signed number is not one.
_FORMULA_START = r"^(?=[=@\t\r]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?$))"


def check_output_path(path: Path, inputs: Iterable[Path] = ()) -> None:
    if path.suffix.lower() not in SUFFIXES or not path.resolve().parent.is_dir():
        raise InputError(
            f"{path} must be in a directory that exists, and end in {', '.join(SUFFIXES)}."
        )
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input file. Choose another --output.")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Replace `path` atomically. In CSV and TSV, text that is a formula gets a leading `'`."""
    temporary_path, suffix = path.with_name(f".{path.name}.tmp"), path.suffix.lower()
    try:
        if suffix == ".parquet":
            frame.to_parquet(temporary_path, index=False)
        elif suffix == ".jsonl":
            frame.to_json(
                temporary_path, orient="records", lines=True, force_ascii=False, double_precision=15
            )
        else:
            separator = "\t" if suffix == ".tsv" else ","
            _escape_formulas(frame).to_csv(temporary_path, sep=separator, index=False)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _escape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    def escape(values: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(values):
            return values
        return values.astype("string[python]").str.replace(_FORMULA_START, "'", regex=True)

    return frame.apply(escape).set_axis(escape(frame.columns.to_series()), axis=1)

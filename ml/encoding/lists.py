"""Conversions between Arrow list columns and flat values with list lengths."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def is_list_array(values: pa.Array) -> bool:
    return pa.types.is_list(values.type) or pa.types.is_large_list(values.type)


def flatten_values(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Flatten every level of nesting. A column that has no lists is returned as one array."""
    values = _combine_chunks(values)
    while is_list_array(values):
        values = values.flatten()
    return values


def flatten_floats(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Flatten `values` to float64, with NaN for null."""
    return flatten_values(values).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def get_lengths(lists: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return the length of each list, with 0 for null."""
    return _combine_chunks(pc.list_value_length(lists)).fill_null(0).to_numpy().astype(np.int64)


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the list boundaries: `[2, 1]` gives `[0, 2, 3]`."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def compute_segment_ids(lengths: np.ndarray) -> np.ndarray:
    """Return the index of the list that contains each value: `[2, 1]` gives `[0, 0, 1]`."""
    return np.repeat(np.arange(len(lengths)), lengths)


def compute_positions(lengths: np.ndarray) -> np.ndarray:
    """Return the index of each value within its list: `[2, 1]` gives `[0, 1, 0]`."""
    return concatenate_ranges(np.zeros_like(lengths), lengths)


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `arange(start, start + length)` for each pair of `starts` and `lengths`."""
    offsets = compute_offsets(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def build_list_array(values: pa.Array | np.ndarray, lengths: np.ndarray) -> pa.Array:
    """Split flat `values` into consecutive lists of `lengths`."""
    return pa.ListArray.from_arrays(pa.array(compute_offsets(lengths), pa.int32()), values)


def unflatten_like(template: pa.Array, values: pa.Array | np.ndarray) -> pa.Array:
    """Give flat `values` the list lengths of `template`, if `template` is a list array."""
    if is_list_array(template):
        return build_list_array(values, get_lengths(template))
    return pa.array(values)


def _combine_chunks(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values

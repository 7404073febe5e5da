"""The canonical spelling of text values, shared by the readers, `gati init` and serving."""

import pyarrow as pa
import pyarrow.compute as pc

from ..schema import MISSING_TEXTS, WHOLE_NUMBER

_MISSING_VALUES = pa.array(MISSING_TEXTS)


def normalize_missing(values: pa.Array) -> pa.Array:
    """Trim whitespace, and replace each of `MISSING_TEXTS` with null."""
    values = pc.utf8_trim_whitespace(values)
    is_missing = pc.is_in(values, _MISSING_VALUES)
    return pc.if_else(is_missing, None, values) if is_missing.true_count else values


def normalize_tokens(values: pa.Array) -> pa.Array:
    """Normalize ids and categories: `normalize_missing`, then `7.0` to `7`."""
    return pc.replace_substring_regex(normalize_missing(values), WHOLE_NUMBER, r"\1")

import csv
from unittest import mock

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assets.readers.rows import MALFORMED
from ml.errors import InputError
from tests.support.file_formats import LOG, build_columns, read_table, to_csv


def write_unquoted(path, separator, items):
    """Write one row per item without any quoting. The labels alternate between 0 and 1."""
    rows = [["u", item, "1", str(index % 2), "5"] for index, item in enumerate(items)]
    path.write_text("".join(separator.join(row) + "\n" for row in [list(LOG), *rows]))
    return path


def write_quoted(path, items, **options):
    log = pd.DataFrame({"user": "u", "item": items, "time": 1, "clicked": 0, "price": 5})
    path.write_bytes(to_csv(log, **options))
    return path


def read_items(path):
    table = read_table(path, build_columns())
    assert table[MALFORMED].null_count == len(table)
    return table["item"].to_pylist()


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(
    "items",
    [
        ['"Best socks', '"Blue hat'],
        ['"Best socks', "a", "b"],
        ["a", '"Best socks'],
        ['24" wide', '27" wide'],
        ['"Best socks', '27" wide'],
        ['"Best" socks', "a"],
    ],
)
def test_literal_quotes_do_not_merge_rows(tmp_path, separator, items):
    assert read_items(write_unquoted(tmp_path / "log.txt", separator, items)) == items


@pytest.mark.parametrize("items", [['"Best socks', 'TV 27"'], ['"', "a", "b", '"']])
def test_tsv_rows_that_resemble_one_quoted_field_are_separate(tmp_path, items):
    table = read_table(write_unquoted(tmp_path / "log.tsv", "\t", items), build_columns())
    assert table["item"].to_pylist() == items
    assert table["label"].to_pylist() == ["0", "1"] * (len(items) // 2)


def test_quotes_in_different_columns_do_not_merge_rows(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text('user,item,time,clicked,price\n"u,a,1,0,5\nv,b",1,1,5\n')
    assert read_items(path) == ["a", 'b"']


@pytest.mark.parametrize("separator", [",", ";"])
def test_ambiguous_csv_quote_is_rejected(tmp_path, separator):
    path = write_unquoted(tmp_path / "log.csv", separator, ['"Best socks', 'TV 27"'])
    with pytest.raises(InputError, match=r'log\.csv has a quote that joins 2 lines.*"Best socks'):
        read_items(path)


def test_quotes_are_resolved_across_blocks(tmp_path):
    items = ["x" * 100] * 30_000
    items[100], items[9_000], items[9_900], items[-1] = '"a', '"b', 'c"', '"d'
    assert read_items(write_unquoted(tmp_path / "log.tsv", "\t", items)) == items


@settings(max_examples=200)
@given(
    items=st.lists(st.text('a"\n\r ,\t', max_size=3).map("x{}x".format), min_size=1, max_size=40),
    separator=st.sampled_from("\t,;"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    terminator=st.sampled_from(["\n", "\r\n"]),
    block_size=st.integers(60, 200),
)
def test_valid_quoting_round_trips_at_any_block_size(
    tmp_path, items, separator, quoting, terminator, block_size
):
    path = write_quoted(
        tmp_path / "log.txt", items, sep=separator, quoting=quoting, lineterminator=terminator
    )
    with mock.patch("assets.readers.lines.MAX_LINE_LENGTH", block_size):
        assert read_items(path) == items


def test_multiline_text_with_many_commas_is_one_row(tmp_path):
    items = ["Sizes:\nS, M, L, XL, XXL\nCotton", "b"]
    assert read_items(write_quoted(tmp_path / "log.csv", items)) == items

import hashlib
import subprocess
import sys
from pathlib import Path

import pytest

from assets.config.tables import TableConfig
from assets.readers.files import (
    InputFile,
    get_skip_reason,
    list_members,
    list_paths,
    list_table_files,
    match_table,
)
from tests.support.file_formats import COMPRESSED_FILES, CSV, build_zip


@pytest.mark.parametrize(
    "name",
    [
        "licensed_items.csv",
        "license.csv",
        "license_sales.txt",
        "readme_clicks.log",
        "_successful_orders.csv",
        "truth.jsonl",
        "part-0.snappy.parquet",
        "logs.tar.zst",
        "access.1",
    ],
)
def test_table_or_archive_has_no_skip_reason(name):
    assert get_skip_reason(name) is None


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("README", "documentation"),
        ("export/ReadMe.txt", "documentation"),
        ("LICENCE.md", "documentation"),
        ("day=1/_SUCCESS", "marker"),
        ("truth.json", "gati generate"),
        ("a.zip/._log.csv", "hidden"),
        ("~$log.csv", "temporary"),
        ("log.csv.part", "temporary"),
        ("_temporary/0/part-0.csv", "temporary"),
        ("log.xlsx", ".xlsx is not supported; export"),
        ("chart.png.1", ".png is not supported"),
        ("a.zip/b.tar.gz", "extract it"),
    ],
)
def test_skip_reason_names_the_cause(name, expected):
    assert expected in get_skip_reason(name)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("impressions.log.1", "impressions.log"),
        ("impressions.csv.2.gz", "*.csv"),
        ("impressions.csv.2.gz", "*.csv.gz"),
        ("x.log-20270101", "x.log"),
        ("x.log-20270101.zst", "x.log"),
        ("shop.v2.log-2027-01-01-1798761600", "shop.v2.log"),
        ("2027/X.csv.2027-01-01", "2027/x.csv"),
        ("x_2027.01.csv.2027-01-01T02", "x_2027.01.csv"),
    ],
)
def test_rotated_file_matches_the_pattern_of_its_base_name(name, pattern):
    assert get_skip_reason(name) is None
    assert InputFile(Path(name), name).matches(pattern)


@pytest.mark.parametrize(("name", "pattern"), [("x-2027.csv", "x.csv"), ("part-1", "part")])
def test_number_in_the_stem_is_not_a_rotation(name, pattern):
    assert not InputFile(Path(name), name).matches(pattern)


@pytest.mark.parametrize("name", COMPRESSED_FILES)
def test_content_hash_is_that_of_the_decompressed_bytes(tmp_path, name):
    (tmp_path / name).write_bytes(COMPRESSED_FILES[name])
    [file] = list_table_files(name, tmp_path / name)
    assert file.compute_hash_and_size() == (hashlib.sha256(CSV).hexdigest()[:24], len(CSV))


def test_list_members_includes_files_that_are_not_tables(tmp_path):
    path = tmp_path / "a.zip"
    members = ["log.csv", "README", "b.zip"]
    path.write_bytes(build_zip(dict.fromkeys(members, CSV)))
    assert [file.member for file in list_members("a.zip", path)] == members
    assert list_table_files("a.zip", path) == [InputFile(path, "a.zip/log.csv", "log.csv")]
    assert list_members("a.png", Path("a.png")) == [InputFile(Path("a.png"), "a.png")]


@pytest.mark.parametrize("location", ["logs/log_1.csv", "logs/*1.csv", "logs"])
def test_location_is_a_file_glob_or_directory(tmp_path, location):
    path = tmp_path / "logs/log_1.csv"
    path.parent.mkdir()
    path.write_bytes(CSV)
    assert list_paths(str(tmp_path / location)) == {"log_1.csv": path}


def test_longest_pattern_selects_the_table_and_the_archive_is_the_fallback():
    tables = {"events": TableConfig(files="user*"), "users": TableConfig(files="user_info*")}
    assert match_table(InputFile(Path("user_info.csv"), "user_info.csv"), tables) == "users"
    assert match_table(InputFile(Path("user.zip"), "user.zip/1.csv", "1.csv"), tables) == "events"
    assert match_table(InputFile(Path("other.csv"), "other.csv"), tables) is None


def test_listing_and_configuration_import_no_heavy_library():
    script = (
        "import sys, assets.readers.files, assets.config.loading, assets.config.platform\n"
        "assert not sys.modules.keys() & {'pandas', 'pyarrow', 'dagster'}"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[3])

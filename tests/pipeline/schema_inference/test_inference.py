import tomllib

import numpy as np
import pandas as pd
import pytest

from assets.config.dataset import DatasetConfig
from assets.readers.columns import TableColumns
from assets.synthetic import ads, mobile
from ml.errors import InputError
from pipeline.schema_inference.inference import infer_description, write_description
from tests.support.file_formats import (
    CUSTOM_DIALECT_FILES,
    DEFAULT_DIALECT_FILES,
    EXPECTED_ROWS,
    build_zip,
    parse_rows,
    read_table,
)

ROW_COUNT = 3000
START_TIME = 1_494_028_800
FILES = DEFAULT_DIALECT_FILES | CUSTOM_DIALECT_FILES


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    columns = {
        "Impression ID": np.arange(ROW_COUNT),
        "Customer No": rng.integers(200, size=ROW_COUNT),
        "SKU": rng.integers(90, size=ROW_COUNT),
        "Shown At": START_TIME + rng.integers(10**6, size=ROW_COUNT),
        "Was Clicked": (rng.random(ROW_COUNT) < 0.1).astype(int),
        "slot": rng.integers(4, size=ROW_COUNT),
    }
    return pd.DataFrame(columns)


@pytest.fixture
def sessions(log):
    event_types = np.where(log["Was Clicked"], "reco_click", "view")
    return pd.DataFrame(
        {"session": log["Customer No"], "ts": log["Shown At"], "url": "/a", "type": event_types}
    )


def describe_frames(directory, encoding="utf-8", time_format=None, **frames):
    """Write `frames` as CSV files, and infer the description of all files in `directory`."""
    for name, frame in frames.items():
        frame.to_csv(directory / f"{name}.csv", index=False)
    return infer_description(str(directory), directory / "shop.toml", encoding, "UTC", time_format)


def infer_settings(directory, **arguments):
    return tomllib.loads(describe_frames(directory, **arguments).toml)


@pytest.mark.parametrize("name", FILES)
def test_inferred_dialect_reads_the_expected_rows(tmp_path, name):
    path = tmp_path / f"impressions_{name}"
    path.write_bytes(FILES[name])
    encoding = name.removesuffix(".csv") if name in ("gb18030.csv", "utf-16.csv") else "utf-8"
    settings = infer_settings(tmp_path, encoding=encoding)
    config = DatasetConfig.model_validate(settings | {"name": "shop"})
    table = read_table(path, TableColumns.from_config(config, "impressions"))
    assert parse_rows(table) == EXPECTED_ROWS


def test_roles_features_and_age_labels_are_inferred(tmp_path, log):
    customers = pd.DataFrame(
        {
            "id": range(200),
            "Age": ["18-24", "35-44", "55+", None] * 50,
            "mail": [f"{index}@x.test" for index in range(200)],
        }
    )
    settings = infer_settings(tmp_path, shown_2017_05=log, customers=customers)
    table, users = settings["impressions"], settings["users"]
    assert [table[role] for role in ("id", "user", "item", "time", "label")] == list(log)[:5]
    assert (table["files"], table["features"]) == (["shown*"], {"slot": "categorical"})
    assert (users["user"], users["features"]) == ("id", {"Age": "categorical"})
    assert settings["ages"]["labels"] == {
        "18-24": "young",
        "35-44": "middle-aged",
        "55+": "elderly",
    }


def test_every_skipped_file_is_reported(tmp_path, log):
    (tmp_path / "notes.txt").write_text("Exported today.\nAsk the team, if in doubt, about it\nBye")
    (tmp_path / "split.json").write_text('{"test_from": "2017-05-12"}')
    (tmp_path / "charts.zip").write_bytes(build_zip({"chart.png": b"\x89PNG"}))
    messages = describe_frames(tmp_path, shown=log).messages
    assert {line.partition(":")[0] for line in messages if line.startswith("Skipped")} == {
        "Skipped notes.txt",
        "Skipped split.json",
        "Skipped charts.zip/chart.png",
    }


def test_decimal_comma_in_every_row_is_not_the_separator(tmp_path, log):
    lines = [f"{sku};shelf {sku % 5};{sku},95" for sku in range(90)]
    (tmp_path / "products.csv").write_text("\n".join(["SKU;Shelf;Price", *lines]))
    items = infer_settings(tmp_path, shown=log)["items"]
    assert (items["separator"], items["decimal"]) == (";", ",")
    assert items["features"]["Price"] == "numeric"


def test_tsv_with_many_literal_quotes_is_a_table(tmp_path, log):
    titles = ['"Best socks', "Hat"]
    lines = [f"{sku}\t{titles[sku % 2]}\t{2 * sku}.5" for sku in range(90)]
    (tmp_path / "licensed_items.tsv").write_text("\n".join(["SKU\tTitle\tPrice", *lines]))
    features = infer_settings(tmp_path, shown=log)["items"]["features"]
    assert features == {"Title": "categorical", "Price": "numeric"}


def test_columns_that_leak_the_label_are_excluded(tmp_path, log):
    labels, rng = log["Was Clicked"], np.random.default_rng(1)
    log = log.assign(
        inverse=1 - labels,
        seconds=labels * rng.exponential(30, ROW_COUNT),
        landing=np.where(labels, "/product", None),
        sometimes=labels * (rng.random(ROW_COUNT) < 0.15),
        noisy=labels + rng.normal(0, 0.25, ROW_COUNT),
        predictive=labels + rng.normal(0, 1.5, ROW_COUNT),
    )
    features = infer_settings(tmp_path, impressions=log)["impressions"]["features"]
    assert features == {"slot": "categorical", "predictive": "numeric"}


def test_missing_role_is_unresolved(tmp_path, log):
    description = describe_frames(tmp_path, impressions=log.rename(columns={"SKU": "thing"}))
    [question] = description.unresolved
    assert question.startswith("Which column of impressions.csv is the item?")


def test_ambiguous_dates_require_a_time_format(tmp_path, log):
    log["Shown At"] = ["01/02/2017", "03/02/2017"] * (ROW_COUNT // 2)
    with pytest.raises(InputError, match="--time-format"):
        describe_frames(tmp_path, impressions=log)
    settings = infer_settings(tmp_path, time_format="%d/%m/%Y")
    assert settings["impressions"]["time_format"] == "%d/%m/%Y"


def test_spreadsheet_serial_times_are_rejected(tmp_path, log):
    with pytest.raises(InputError, match=r"Time '43844\.4375' is not a time"):
        describe_frames(tmp_path, impressions=log.drop(columns="Shown At").assign(Time=43844.4375))


def test_edited_description_is_replaced_only_with_overwrite(tmp_path, log):
    description, output = describe_frames(tmp_path, impressions=log), tmp_path / "shop.toml"
    output.write_text("# Edited")
    with pytest.raises(InputError, match="--force"):
        write_description(description, output, overwrite=False)
    assert output.read_text() == "# Edited"
    write_description(description, output, overwrite=True)
    write_description(description, output, overwrite=False)
    assert output.read_text() == description.toml


def test_log_without_labels_has_the_events_shape(tmp_path, log):
    events = log[["Customer No", "SKU", "Shown At"]].assign(action="view", brand=log["SKU"] % 7)
    settings = infer_settings(tmp_path, log=events.assign(age=20 + log["Customer No"] % 60))
    assert settings["shape"] == "events"
    assert (settings["events"]["of_item"], settings["events"]["age"]) == (["brand"], "age")


def test_anonymous_log_has_the_sessions_shape(tmp_path, sessions):
    settings = infer_settings(tmp_path, log=sessions)
    assert (settings["shape"], settings["events"]["user"]) == ("sessions", "session")
    assert settings["sessions"] == {"clicks": ["reco_click"]}


def test_sessions_log_keeps_its_age_column(tmp_path, sessions):
    settings = infer_settings(tmp_path, log=sessions.assign(Age=20 + sessions["session"] % 60))
    assert (settings["shape"], settings["events"]["age"]) == ("sessions", "Age")


def test_synthetic_mobile_layout_is_inferred(tmp_path):
    mobile.generate_logs(tmp_path, 300)
    settings = infer_settings(tmp_path)
    assert (settings["shape"], settings["impressions"]["baseline"]) == ("joined", "score")
    field_counts = {name: len(history["lists"]) for name, history in settings["histories"].items()}
    assert field_counts == {"exp": 6, "ipv": 6}


def test_synthetic_ads_layout_is_inferred(tmp_path):
    ads.generate_logs(tmp_path, 300)
    settings = infer_settings(tmp_path)
    assert settings["impressions"]["features"] == {"pid": "categorical"}
    assert settings["items"]["features"]["cate"]["column"] == "cate_id"

import datetime as dt
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from assets.config.dataset import DatasetConfig
from assets.config.loading import (
    PRESETS,
    derive_dataset_name,
    format_assignments,
    list_presets,
    merge_settings,
    parse_assignments,
    read_toml,
    validate_settings,
)
from assets.config.platform import Platform
from assets.config.request_schema import build_request_schema
from ml.errors import InputError

KEYS = st.text() | st.text(".=\"'\\ a") | st.sampled_from(["models", "model", "hidden"])
SCALARS = st.one_of(
    st.text(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.dates(),
    st.times(),
    st.datetimes(timezones=st.sampled_from([None, dt.UTC])),
)
VALUES = st.recursive(
    SCALARS, lambda values: st.lists(values) | st.dictionaries(KEYS, values), max_leaves=8
)


def load_preset(name, *assignments):
    preset = read_toml(PRESETS / f"{name}.toml") | {"name": name}
    overrides = parse_assignments(assignments)
    return validate_settings(DatasetConfig, merge_settings(preset, overrides), name)


@settings(max_examples=300)
@given(st.dictionaries(KEYS, VALUES, max_size=4))
@example({"ages": {"labels": {">=65": "elderly"}}, "histories": {}})
@example({"items": {"files": "a,b*", "features": {"a.b": {"type": "id", "column": "a.b"}}}})
@example({"model": {"hidden": 256}, "models": {}, "": [{"a": [{}]}]})
def test_assignments_round_trip(original):
    assert parse_assignments(format_assignments(original)) == original


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("training.epochs = 5", {"training": {"epochs": 5}}),
        ("model.hidden=256,128", {"model": {"hidden": [256, 128]}}),
        ("model.hidden=256", {"model": {"hidden": [256]}}),
        ("models=gati-rs", {"models": ["gati-rs"]}),
        ('models=["din"]', {"models": ["din"]}),
        ("gate.required_groups=", {"gate": {"required_groups": []}}),
        ("night.cron=0 2 * * 1,3", {"night": {"cron": "0 2 * * 1,3"}}),
        ("input=logs/day=1", {"input": "logs/day=1"}),
        ("ingest.latest=2027-01-01", {"ingest": {"latest": dt.date(2027, 1, 1)}}),
        ("items.features.Men's size=id", {"items": {"features": {"Men's size": "id"}}}),
        ("ages.labels.'>=65'=elderly", {"ages": {"labels": {">=65": "elderly"}}}),
    ],
)
def test_assignment_shorthands(assignment, expected):
    assert parse_assignments([assignment]) == expected


@pytest.mark.parametrize("assignment", ["epochs", "=5", "training..epochs=5"])
def test_malformed_assignment_is_rejected(assignment):
    with pytest.raises(InputError, match=f"received '{assignment}'"):
        parse_assignments([assignment])


@pytest.mark.parametrize("name", list_presets())
def test_preset_is_valid(name):
    config = load_preset(name)
    assert build_request_schema(config).histories
    assert not config.ingest.keep_previous_input


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("epochs=5", "epochs is not a setting. Did you mean training.epochs"),
        ("ingest.max_bad_share=1.5", r"ingest.max_bad_share: .*\(received 1.5\)"),
        ("night.cron=2:00", r"night.cron: must be a cron expression.*\(received '2:00'\)"),
        ("night.maintenance_cron=0 25 * * *", "night.maintenance_cron: .*bad hour"),
        ("items.features.Time=id", "the name time is reserved"),
    ],
)
def test_invalid_setting_error_names_the_key(assignment, message):
    with pytest.raises(InputError, match=message):
        load_preset("taobao-ads", assignment)


def test_show_values_false_hides_a_password():
    platform = {"mlflow_database": "postgresql://user:secret@localhost/mlflow"}
    with pytest.raises(InputError, match="PGPASSWORD") as error:
        validate_settings(Platform, platform, "platform.toml", show_values=False)
    assert "secret" not in str(error.value)


def test_select_tables_drops_the_histories_of_removed_tables():
    config = load_preset("taobao-ads", "histories.a={}", "histories.b.table=impressions")
    selected = config.select_tables({"impressions"})
    assert (list(selected.tables), list(selected.history_configs)) == (["impressions"], ["b"])


def test_derived_names_are_ascii_and_distinct():
    assert derive_dataset_name(Path("My shop (2).toml")) == "My-shop-2"
    names = {derive_dataset_name(Path(f"{stem}.toml")) for stem in ("商店", "商场")}
    assert len(names) == 2 and all(name.isascii() for name in names)

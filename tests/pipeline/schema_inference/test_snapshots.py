from pathlib import Path

import pandas as pd
import pytest

from assets.config.dataset import DatasetConfig
from assets.readers.files import InputFile, match_table
from tests.support.inference import infer_from_frames

DATES = ["2025-03-01", "2025-03-02", "2025-03-03"]


@pytest.fixture
def users():
    signup_dates = pd.date_range("2020-01-01", periods=300).astype(str)
    emails = [f"{index}@shop.test" for index in range(300)]
    return pd.DataFrame(
        {"user_id": range(300), "tier": "basic", "signup_date": signup_dates, "email": emails}
    )


@pytest.mark.parametrize(
    "template",
    [
        "{table}_2025-03-0{day}",
        "2025.03.0{day}_{table}",
        "daily/2025/03/0{day}/{table}",
        "dt=2025-03-0{day}/{table}",
        "dt=2025-03-0{day}/{table}/part-0{day}",
        "{table}/dt=2025030{day}/part-0",
    ],
)
def test_dated_files_are_snapshots(tmp_path, impressions, items, users, template):
    tables = {"users": users, "items": items.assign(published_at=users["signup_date"])}
    frames = {
        template.format(table=name, day=day): frame
        for name, frame in tables.items()
        for day in (1, 2, 3)
    }
    settings, messages = infer_from_frames(tmp_path, frames | {"impressions": impressions})
    config = DatasetConfig.model_validate(settings | {"name": "shop"})
    assert messages.count("3 snapshots, dated 2025-03-01 to 2025-03-03") == 2
    assert list(settings["users"]["features"]) == ["tier"]
    for name in tables:
        later_name = template.format(table=name, day=4).replace("2025", "2026") + ".csv"
        assert match_table(InputFile(Path(later_name), later_name), config.tables) == name
        assert "time" not in settings[name]


@pytest.mark.parametrize("key", ["user_id", "id"])
@pytest.mark.parametrize("column", ["snapshot_date", "as_of", "valid_from", "date", "event_time"])
def test_snapshot_column_is_the_time(tmp_path, impressions, users, key, column):
    snapshots = pd.concat(users.assign(**{column: date}) for date in DATES)
    frames = {"impressions": impressions, "users": snapshots.rename(columns={"user_id": key})}
    settings, _ = infer_from_frames(tmp_path, frames)
    assert (settings["users"]["user"], settings["users"]["time"]) == (key, column)
    assert list(settings["users"]["features"]) == ["tier"]


@pytest.mark.parametrize("column", ["birth_date", "created_at", "updated_at", "date"])
def test_date_attribute_is_not_the_time(tmp_path, impressions, users, column):
    frames = {"impressions": impressions, "users": users.rename(columns={"signup_date": column})}
    settings, _ = infer_from_frames(tmp_path, frames)
    assert "time" not in settings["users"]


def test_log_without_items_is_not_a_users_table(tmp_path, impressions):
    logins = impressions[["user_id", "time"]].drop_duplicates()
    settings, _ = infer_from_frames(tmp_path, {"impressions": impressions, "user_logins": logins})
    assert "events" in settings
    assert "users" not in settings

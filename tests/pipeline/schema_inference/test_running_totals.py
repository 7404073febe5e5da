import numpy as np
import pandas as pd
import pytest

from tests.support.inference import infer_from_frames

TRANSFORMS = {
    "count": lambda clicks: clicks,
    "with_earlier_clicks": lambda clicks: 3 * clicks + np.arange(len(clicks)) % 20,
    "logarithm": np.log1p,
    "rank": lambda clicks: clicks.rank(ascending=False),
}


def count_clicks(impressions, key):
    return impressions.groupby(key)["clicked"].sum()


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_total_in_a_single_snapshot_is_excluded(tmp_path, impressions, items, transform):
    items["metric"] = TRANSFORMS[transform](count_clicks(impressions, "item_id"))
    settings, messages = infer_from_frames(tmp_path, {"impressions": impressions, "items": items})
    assert list(settings["items"]["features"]) == ["price", "appeal"]
    assert "Excluded metric: it is a total of clicks" in messages


def test_click_rate_of_a_user_is_excluded(tmp_path, impressions):
    users = impressions.groupby("user_id")["clicked"].mean().rename("metric").reset_index()
    settings, _ = infer_from_frames(tmp_path, {"impressions": impressions, "users": users})
    assert settings["users"]["features"] == {}


@pytest.mark.parametrize("has_snapshot_column", [False, True])
def test_total_in_dated_snapshots_is_a_running_total(
    tmp_path, impressions, items, has_snapshot_column
):
    earlier_clicks = np.random.default_rng(2).integers(5000, size=len(items))
    frames = {}
    for date in ("2025-03-02", "2025-03-03", "2025-03-04"):
        clicks = count_clicks(impressions[impressions["time"] < date], "item_id")
        frames[f"items_{date}"] = items.assign(metric=earlier_clicks + clicks)
    if has_snapshot_column:
        snapshots = [frame.assign(dt=name.removeprefix("items_")) for name, frame in frames.items()]
        frames = {"items": pd.concat(snapshots[::-1])}
    settings, _ = infer_from_frames(tmp_path, frames | {"impressions": impressions})
    assert settings["items"]["running_totals"] == ["metric"]
    assert list(settings["items"]["features"]) == ["price", "appeal", "metric"]


def test_scaled_total_that_includes_earlier_days_is_excluded(tmp_path, impressions, items):
    rng = np.random.default_rng(2)
    exposure = rng.random(len(items))[impressions["item_id"]] ** 2
    impressions = impressions[rng.random(len(impressions)) < exposure]
    items["metric"] = np.log1p(count_clicks(impressions, "item_id"))
    impressions = impressions[impressions["time"] >= "2025-03-03"]
    settings, _ = infer_from_frames(tmp_path, {"impressions": impressions, "items": items})
    assert list(settings["items"]["features"]) == ["price", "appeal"]

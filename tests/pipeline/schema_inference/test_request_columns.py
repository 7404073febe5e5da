import numpy as np
import pytest

from tests.support.inference import infer_from_frames


def infer_table(directory, impressions):
    return infer_from_frames(directory, {"impressions": impressions})[0]["impressions"]


@pytest.mark.parametrize("column", ["position", "pos", "Slot", "rank", "displayPosition"])
def test_position_is_found(tmp_path, impressions, column):
    impressions[column] = impressions.index % 4 + 1
    table = infer_table(tmp_path, impressions)
    assert (table["position"], table["features"]) == (column, {column: "categorical"})


def test_other_columns_with_the_name_of_a_position_are_not_one(tmp_path, impressions):
    impressions = impressions.assign(
        slot=impressions.index // 4 % 3,
        position=np.where(impressions.index % 2, "top", "side"),
        rank=impressions["item_id"] + 1,
        pos=(impressions.index % 4 + 1) * impressions["clicked"],
    )
    assert "position" not in infer_table(tmp_path, impressions)


def test_request_features_and_baseline_are_found(tmp_path, impressions):
    rng, requests = np.random.default_rng(2), impressions.index // 4
    impressions = impressions.assign(
        device=np.where(requests % 3, "mobile", "desktop"),
        is_sponsored=rng.random(len(impressions)) < 0.002,
        session_id=requests // 50,
        token=[f"t{index}" for index in requests],
        ranker_score=rng.random(len(impressions)),
    )
    table = infer_table(tmp_path, impressions)
    assert (table["of_page"], table["baseline"]) == (["device"], "ranker_score")
    assert list(table["features"]) == ["device", "is_sponsored"]

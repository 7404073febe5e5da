import json
from unittest import mock

import pandas as pd
import pytest

from assets.synthetic import ads, mobile
from assets.synthetic.ground_truth import GroundTruth
from ml.errors import InputError


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize("generator", [ads, mobile])
def test_same_seed_gives_the_same_bytes(tmp_path, generator):
    generator.generate_logs(tmp_path / "first", 100)
    generator.generate_logs(tmp_path / "second", 100)
    assert read_files(tmp_path / "first") == read_files(tmp_path / "second")


def test_ads_files_have_the_published_irregularities(tmp_path):
    ground_truth = ads.generate_logs(tmp_path, 2000, heavy_user_event_count=4000)
    impressions, events, users, items = (
        pd.read_csv(tmp_path / f"{name}.csv", keep_default_na=False)
        for name in ("raw_sample", "behavior_log", "user_profile", "ad_feature")
    )
    assert len(impressions) == ground_truth.impression_count
    assert impressions["clk"].mean() == pytest.approx(ground_truth.click_rate)
    assert 0.04 < ground_truth.click_rate < 0.07 and 0.7 < ground_truth.oracle_auc < 0.85
    assert not impressions["time_stamp"].is_monotonic_increasing
    assert users.columns[-1] == "new_user_class_level " and 0.9 < len(users) / 2000 < 0.96
    assert 0.25 < (items["brand"] == "NULL").mean() < 0.33 and items["price"].max() == 99_999_999
    assert 0.05 < events.duplicated().mean() < 0.08 and events["time_stamp"].min() < 0
    assert (events["user"] == 1).sum() > 4000


def test_oracle_auc_is_one_half_without_signal(tmp_path):
    assert ads.generate_logs(tmp_path, 200, signal="none").oracle_auc == 0.5


def test_ground_truth_file_keeps_its_keys(tmp_path):
    ground_truth = mobile.generate_logs(tmp_path, 50)
    keys = json.loads((tmp_path / "truth.json").read_text()).keys()
    assert keys == {"impressions", "click_rate", "ceiling", "ceilings", "file_hashes"}
    assert GroundTruth.load(tmp_path / "truth.json") == ground_truth


def test_generated_files_of_both_layouts_can_be_overwritten(tmp_path):
    ads.generate_logs(tmp_path, 50)
    mobile.generate_logs(tmp_path, 50)
    ground_truth = ads.generate_logs(tmp_path, 60, seed=1)
    assert len(pd.read_csv(tmp_path / "raw_sample.csv")) == ground_truth.impression_count


@pytest.mark.parametrize("has_ground_truth", [False, True])
@pytest.mark.parametrize("generator", [ads, mobile])
def test_no_real_file_is_overwritten(tmp_path, generator, has_ground_truth):
    generator.generate_logs(tmp_path / "reference", 50)
    for name in read_files(tmp_path / "reference"):
        directory = tmp_path / f"real_{name}"
        directory.mkdir()
        if has_ground_truth:
            generator.generate_logs(directory, 50)
        (directory / name).write_text("real content")
        expected_files = read_files(directory)
        with pytest.raises(InputError, match=f"{name} .*Choose an empty directory"):
            generator.generate_logs(directory, 50)
        assert read_files(directory) == expected_files


def test_ground_truth_without_hashes_does_not_permit_overwriting(tmp_path):
    ground_truth = {"impressions": 1, "click_rate": 0.0, "ceiling": None, "ceilings": {}}
    (tmp_path / "truth.json").write_text(json.dumps(ground_truth))
    (tmp_path / "raw_sample.csv").write_text("real content")
    with pytest.raises(InputError, match=r"raw_sample\.csv may be a real log"):
        ads.generate_logs(tmp_path, 50)


def test_interrupted_generation_leaves_no_files(tmp_path):
    with (
        mock.patch.object(ads, "_write_impressions", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        ads.generate_logs(tmp_path, 50)
    assert read_files(tmp_path) == {}

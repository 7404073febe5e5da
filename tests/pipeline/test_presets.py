"""Each preset, from small files in its published layout to a verdict."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from assets.synthetic import ads, mobile
from tests.support.projects import DAY
from tests.support.training_runs import PipelineProject

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("spark")]
SETTINGS = ["models=logistic", "training.epochs=3", "training.learning_rate=0.02"]
NOVEMBER_25 = 1_511_539_200


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def events():
    """Each of 600 users views items of only one of six categories, which have ten items each."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(600), 7)
    item = user % 6 * 10 + np.concatenate([rng.permutation(10)[:7] for _ in range(600)])
    time = NOVEMBER_25 + rng.integers(8 * DAY, size=600)[user] + np.tile(np.arange(7), 600)
    return pd.DataFrame({"user": user, "item": item, "category": item // 10, "time": time})


def run_preset(preset, logs, *settings, exit_codes=(0, 3)):
    """Return the `last_run` of the status."""
    project = PipelineProject(logs.parent, preset)
    options = [f"--set={setting}" for setting in (*SETTINGS, *settings)]
    assert project.run("run", preset, "--input", logs, "--remember", *options) in exit_codes
    return project.get_status()["last_run"]


def score_rows(preset, logs, rows):
    project = PipelineProject(logs.parent, preset)
    rows.to_json(project.path / "pairs.jsonl", orient="records", lines=True)
    assert project.run("score", preset, "--input", "pairs.jsonl", "--output", "scored.parquet") == 0
    return pd.read_parquet(project.path / "scored.parquet")["click_probability"]


def assert_learned_from_sampled_negatives(last_run):
    assert (last_run["stopped_by"], last_run["rows"]["events"]["read"]) == (None, 4200)
    assert last_run["models"]["logistic"]["test"]["all"]["auc"] > 0.8
    assert "negatives are sampled" in last_run["notes"][0]
    assert "negatives are sampled" in Path(last_run["report"]).read_text("utf-8")


def test_amazon_ratings_reviews_and_metadata(logs, events):
    ratings = events[:2100].assign(stars=5.0)[["item", "user", "stars", "time"]]
    ratings.to_csv(logs / "Toys.csv", header=False, index=False)
    reviews = [
        {
            "overall": 4.0,
            "reviewerID": str(row.user),
            "asin": str(row.item),
            "style": {"Size:": " S"},
            "unixReviewTime": row.time,
        }
        for row in events[2100:].itertuples()
    ]
    text = "\n".join(map(json.dumps, reviews))
    (logs / "Toys_5.json.gz").write_bytes(gzip.compress(text.encode()))
    items = [{"asin": str(item), "category": ["Toys", f"C{item // 10}"]} for item in range(60)]
    (logs / "meta_Toys.json").write_text("\n".join(map(json.dumps, items)))
    assert_learned_from_sampled_negatives(run_preset("amazon", logs))


def test_tmall_with_its_ages(logs, events):
    day = pd.to_datetime(events["time"] - 90 * DAY, unit="s").dt.strftime("%m%d")
    rows = events.set_axis(["user_id", "item_id", "cat_id", "time_stamp"], axis=1)
    rows = rows.assign(seller_id=1, brand_id="", time_stamp=day, action_type=0)
    rows.to_csv(logs / "user_log_format1.csv", index=False)
    users = pd.DataFrame({"user_id": range(600), "age_range": np.arange(600) % 9, "gender": 1})
    users.to_csv(logs / "user_info_format1.csv", index=False)
    last_run = run_preset("tmall", logs)
    assert_learned_from_sampled_negatives(last_run)
    groups = ["all", "young", "middle-aged", "elderly", "unknown"]
    assert list(last_run["models"]["logistic"]["test"]) == groups


def test_taobao_behavior(logs, events):
    events.insert(3, "behavior", "pv")
    events.loc[0, "time"] = 1_000_000_000
    events.to_csv(logs / "UserBehavior.csv", header=False, index=False)
    last_run = run_preset("taobao-behavior", logs)
    assert_learned_from_sampled_negatives(last_run)
    assert (last_run["verdict"], last_run["rows"]["events"]["quarantined"]) == ("promoted", 1)
    pairs = pd.DataFrame({"user": 1, "item": [15, 45]})
    same_category, other_category = score_rows("taobao-behavior", logs, pairs)
    assert same_category > other_category


def test_clickstream(logs, events):
    is_click = (events["user"] % 6 < 2) & (events.index % 7 == 5)
    rows = events.assign(
        event_type=np.where(is_click, "recommendation click", "page view"),
        url="/p/" + events["item"].astype(str) + "?from=mail",
    )
    rows.rename(columns={"user": "session_id"}).to_csv(logs / "sessions.csv", sep=";", index=False)
    last_run = run_preset("clickstream", logs, "models=gati-rs", "gate.min_clickers=10")
    assert last_run["stopped_by"] is None
    assert last_run["models"]["gati-rs"]["test"]["all"]["auc"] > 0.9
    # Session 0 just before its click, and session 3, which has no click, at its end.
    sessions = pd.DataFrame({"session_id": [0, 3], "time": events["time"][[4, 27]].to_numpy()})
    positive, negative = score_rows("clickstream", logs, sessions)
    assert positive > negative


def test_taobao_mobile_beats_its_production_score(logs):
    mobile.generate_logs(logs, 6000)
    last_run = run_preset("taobao-mobile", logs, exit_codes=[0])
    auc = last_run["models"]["logistic"]["test"]["all"]["auc"]
    assert auc > last_run["baseline"]["all"]["auc"] + 0.03
    assert "(23.3%)" in last_run["notes"][1]
    rows = pd.read_csv(logs / "Part1-taobao_open_mcc_test.csv")
    labels = rows.pop("label")
    scores = score_rows("taobao-mobile", logs, rows)
    assert roc_auc_score(labels, scores) == pytest.approx(auc, abs=1e-4)


def test_random_clicks_are_refused_with_exit_code_3(logs):
    ads.generate_logs(logs, 1500, events_per_user=10, signal="none")
    for name in ("user_profile", "ad_feature"):
        (logs / f"{name}.csv").unlink()
    last_run = run_preset("taobao-ads", logs, exit_codes=[3])
    assert last_run["verdict"] == "refused" and "chance" in " ".join(last_run["reasons"])
    assert PipelineProject(logs.parent, "taobao-ads").get_status()["champion"] is None


def test_one_day_is_too_little_and_every_row_is_counted(logs, capfd):
    ground_truth = ads.generate_logs(logs, 30, day_count=1)
    for name in ("behavior_log", "user_profile", "ad_feature"):
        (logs / f"{name}.csv").unlink()
    last_run = run_preset("taobao-ads", logs, exit_codes=[2])
    assert "one day of impressions (2017-05-06), which is too little" in capfd.readouterr().err
    assert last_run["rows"]["impressions"]["kept"] == ground_truth.impression_count

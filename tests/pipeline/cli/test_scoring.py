"""`score`, `recommend`, `serve` and `promote` on real versions."""

from pathlib import Path

import pandas as pd
import pytest
import requests

from tests.support.processes import find_free_port, start_process, wait_until
from tests.support.projects import build_command

KEYS = ["user", "time", "item"]


@pytest.fixture
def project(trained_project):
    """Version 2, which scored May 10 in the `scores` asset, is the champion."""
    assert trained_project.run("promote", 2, "--reason", "a test") == 0
    return trained_project


def read_asset_scores(project):
    rows = pd.DataFrame(project.read_rows("scores", *KEYS, "click_probability"))
    return rows.set_index(KEYS)["click_probability"]


def test_score_agrees_with_the_scores_asset_and_escapes_formulas(project):
    rows = pd.read_csv(project.path / "logs/impressions_10.csv", dtype=str).assign(note="=1+1")
    unknown_ids = pd.DataFrame({"user": ["new", "1"], "item": ["1", "new"]})
    pd.concat([rows, unknown_ids]).to_csv(project.path / "pairs.csv", sep=";", index=False)
    assert project.run("score", "shop", "--input", "pairs.csv", "--output", "scored.csv") == 0

    scored = pd.read_csv(project.path / "scored.csv", dtype=dict.fromkeys(KEYS, str))
    assert scored[KEYS][:-2].equals(rows[KEYS]) and scored["note"][0] == "'=1+1"
    assert len(scored) == 402 and scored["click_probability"].between(0, 1).all()
    scores = scored[:-2].astype({"time": int}).set_index(KEYS)["click_probability"]
    assert list(scores) == pytest.approx(list(read_asset_scores(project)[scores.index]), abs=1e-5)


def test_server_agrees_with_the_scores_asset_and_rejects_invalid_requests(project):
    rows = [row for row in project.read_rows("requests") if row["day"].day == 10][:20]
    records = [{key: row[key] for key in row if "__" in key or key == "time"} for row in rows]
    port = find_free_port()
    url = f"http://127.0.0.1:{port}"
    with start_process(build_command("serve", "--port", port), cwd=project.path):
        wait_until(lambda: requests.get(f"{url}/ping").ok)
        valid, empty, misspelled = (
            requests.post(f"{url}/invocations", json={"dataframe_records": body})
            for body in (records, [{"time": 1}], [{"candidate__itm": ["1"]}])
        )
    scores = read_asset_scores(project)
    for row, prediction in zip(rows, valid.json()["predictions"], strict=True):
        expected = [scores[row["user"], row["time"], item] for item in row["candidate__item"]]
        assert prediction["click_probability"] == pytest.approx(expected, abs=1e-5)
    assert empty.status_code == 400 and "candidate" in empty.text
    assert misspelled.status_code == 400 and "Did you mean candidate__item" in misspelled.text


def test_recommend_ranks_the_catalogue(trained_project, capfd):
    assert trained_project.run("recommend", "shop", "--user", "1", "--top", "4") == 0
    rows = [line.split() for line in capfd.readouterr().out.splitlines() if "0." in line]
    scores = [float(score) for _, score in rows]
    assert len(scores) == 4 and scores == sorted(scores, reverse=True)
    assert all(int(item) < 6 for item, _ in rows)


def test_version_with_damaged_weights_is_not_promoted_by_override(trained_project, capfd):
    model_directory = Path.from_uri(trained_project.registry.get_location(1))
    (model_directory / "artifacts/scorer/weights.npz").write_text("damaged")
    assert trained_project.run("promote", 1, "--reason", "a test") == 2
    assert "does not load" in capfd.readouterr().err
    assert trained_project.registry.get_champion() == 3

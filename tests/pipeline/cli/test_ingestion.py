"""`gati ingest`, `sources`, `withdraw` and `quarantine`."""

import json
import subprocess

import pandas as pd
import pytest

from tests.support.projects import DAY, HEADER, MAY_6, Project, build_command

pytestmark = pytest.mark.usefixtures("spark")


def test_files_are_ingested_listed_and_withdrawn(tmp_path, capfd):
    project = Project.create(tmp_path)
    for day in range(2):
        lines = (f"u{n},x,{MAY_6 + day * DAY + n},{n % 2}" for n in range(30))
        project.write(f"impressions_{day}.csv", HEADER, *lines)
    refused = project.write("impressions_bad.csv", HEADER, "=SUM(A1)")
    project.write("notes.pdf", "not a table")
    assert project.run("ingest", "shop.toml") == 2
    assert "impressions_bad.csv: 1 of 1 rows are bad" in capfd.readouterr().err

    def run_without_java(*arguments):
        command, environment = build_command(*arguments), {"PATH": str(tmp_path)}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    listing = json.loads(run_without_java("sources", "shop", "--json"))
    assert {
        entry["file"]: (entry["status"], entry["rows"], entry["last"])
        for entry in listing["sources"]
    } == {
        "impressions_0.csv": ("ingested", 30, "2017-05-06 00:00:29"),
        "impressions_1.csv": ("ingested", 30, "2017-05-07 00:00:29"),
        "impressions_bad.csv": ("refused", 1, None),
    }
    assert list(listing["not_ingested"]) == ["notes.pdf"]
    run_without_java("quarantine", "shop", "--output", "bad.csv")
    (row,) = pd.read_csv(tmp_path / "bad.csv").to_dict("records")
    assert (row["file"], row["text"]) == ("impressions_bad.csv", "'=SUM(A1)")
    assert project.run("quarantine", "shop", "--output", "logs/impressions_0.csv") == 2

    refused.unlink()
    assert project.run("ingest", "shop") == 0
    assert project.run("withdraw", "shop", "impressions_2.csv") == 2
    assert project.run("withdraw", "shop", "impressions_0.csv") == 0
    assert {row["day"].day for row in project.read_rows("requests", "day")} == {7}
    capfd.readouterr()
    assert project.run("sources", "shop") == project.run("quarantine", "shop") == 0
    output = capfd.readouterr().out
    assert "withdrawn" in output and "0 rows in quarantine" in output

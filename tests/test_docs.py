"""The docs are current, and the README's commands work in its order in an empty directory."""

import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from tests.support import settings_page
from tests.support.projects import run_gati

ROOT = Path(__file__).parent.parent
COMMANDS = re.findall(r"^gati (.*?)(?: +#.*)?$", (ROOT / "README.md").read_text(), re.MULTILINE)


def test_settings_page_is_current():
    assert settings_page.PATH.read_text() == settings_page.render_page()


def test_every_link_in_the_docs_leads_to_a_file():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.long
@pytest.mark.usefixtures("spark")
def test_readme_commands_work_and_gati_rs_approaches_the_oracle_auc(tmp_path, capfd):
    pd.DataFrame({"user": [1, 2], "adgroup_id": [5, 6]}).to_csv(tmp_path / "pairs.csv", index=False)
    # The two servers have tests of their own, on free ports.
    commands = [line for line in COMMANDS if line.split()[0] not in ("ui", "serve")]
    assert len(commands) >= 5
    for line in commands:
        assert run_gati(*shlex.split(line), cwd=tmp_path) == 0, line

    capfd.readouterr()
    run_gati("status", "--json", cwd=tmp_path)
    metrics = json.loads(capfd.readouterr().out)["last_run"]["models"]["gati-rs"]["test"]["all"]
    oracle_auc = json.loads((tmp_path / "logs/truth.json").read_text())["ceiling"]
    assert 0.5 + 0.85 * (oracle_auc - 0.5) < metrics["auc"] < oracle_auc + metrics["auc_error"]

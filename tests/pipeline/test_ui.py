"""`gati ui` with its real daemon, and a browser that can reach only loopback."""

import os
import shutil
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from assets.storage.decisions import DecisionLog
from assets.storage.mlflow import open_registry
from tests.support.processes import find_free_port, start_process, wait_until
from tests.support.projects import MAY_6, Project, build_command

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH"),
]
FIXTURE = Path(__file__).parents[1] / "fixtures/home_format_1.tar.xz"
CHROMIUM_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
TIMEOUT_MS = 120_000


@contextmanager
def open_ui(project):
    ports = find_free_port(), find_free_port()
    command = build_command("ui", "--port", ports[0], "--mlflow-port", ports[1])
    with start_process(command, cwd=project.path), sync_playwright() as playwright:
        urls = [f"http://127.0.0.1:{port}" for port in ports]
        wait_until(lambda: all(requests.get(url).ok for url in urls))
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_OPTIONS
        )
        page = browser.new_page()
        page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
        yield page, urls[0]


def test_the_schedule_promotes_and_dagster_links_to_the_results(tmp_path):
    with tarfile.open(FIXTURE) as archive:
        archive.extractall(tmp_path, filter="data")
    project = Project(tmp_path / "project")
    project.use_test_spark()
    shutil.copytree(project.path / "pending", project.path / "logs", dirs_exist_ok=True)
    for path in (project.path / "logs").iterdir():
        os.utime(path, (MAY_6, MAY_6))
    selection = project.select("models=logistic", "night.cron='* * * * *'")
    selection.register(include_overrides=True)
    log = DecisionLog(selection.directory.decisions)

    with open_ui(project) as (page, dagster_url):
        wait_until(lambda: len(log.load()) == 3, timeout=900, interval=1)
        assert (log.load()[-1].champion, str(log.load()[-1].day)) == (3, "2017-05-11")
        open_registry(selection.home, "shop").set_alias("champion", 2)
        wait_until(lambda: log.load()[-1].action == "rolled back")

        page.goto(f"{dagster_url}/assets/shop/champion")
        expect(page.get_by_text("rolled back from version 3 to version 2").first).to_be_visible(
            timeout=TIMEOUT_MS
        )
        report, version = (
            page.locator(f"a[href*='{path}']").first.get_attribute("href")
            for path in ("/reports/", "/versions/")
        )
        page.goto(dagster_url + report)
        expect(page.get_by_text("shop, version 2")).to_be_visible()
        page.goto(dagster_url + version)
        expect(page.get_by_text("This version is the champion.")).to_be_visible(timeout=TIMEOUT_MS)
        assert (
            "requests" in requests.get(f"{dagster_url}/gati/files/shop/data_docs/index.html").text
        )
        assert requests.get(f"{dagster_url}/gati/files/shop/manifest.db").status_code == 404

import datetime as dt
from unittest import mock

import pytest

from assets.monitoring.records import MonitoringRecord
from assets.monitoring.report import publish_monitoring
from assets.storage.directory import DatasetDirectory
from ml.records import write_atomically


def build_record(warnings, evaluated=True):
    return MonitoringRecord(
        version=1, day=dt.date(2017, 5, 6), evaluated=evaluated, in_sample=False, warnings=warnings
    )


def test_monitoring_replaces_its_section_in_the_home_and_in_mlflow(tmp_path):
    directory, registry = DatasetDirectory(tmp_path), mock.Mock()
    report_path = directory.get_report_path(2)
    write_atomically(report_path, '<h1></h1><div id="monitoring">pending</div><h2></h2>')
    publish_monitoring(build_record(["</div> has drifted."]), 2, directory, registry)
    assert "<li>&lt;/div&gt; has drifted.</li>" in report_path.read_text()

    publish_monitoring(build_record([]), 2, directory, registry)
    page = report_path.read_text()
    assert page.startswith("<h1></h1>") and page.endswith("</div><h2></h2>")
    assert "drifted" not in page and "pending" not in page
    registry.client.log_text.assert_called_with(mock.ANY, page, "report.html")
    assert MonitoringRecord.load(directory.get_monitoring_path(2)) == build_record([])


def test_report_without_a_monitoring_section_is_unchanged(tmp_path):
    directory = DatasetDirectory(tmp_path)
    write_atomically(directory.get_report_path(2), "<h1></h1>")
    publish_monitoring(build_record(["A warning."]), 2, directory, mock.Mock())
    assert directory.get_report_path(2).read_text() == "<h1></h1>"


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (build_record([]), "no monitoring warnings"),
        (build_record(["A warning."]), "1 monitoring warning"),
        (build_record([], evaluated=False), "too few clicks to monitor"),
    ],
)
def test_summary_distinguishes_no_warnings_from_no_evaluation(record, expected):
    assert record.format_summary() == f"Version 1 on 2017-05-06: {expected}."

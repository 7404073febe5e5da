"""Publishing a day's monitoring result, which is known only after the day's report is written."""

from assets.reporting.html import render_template, replace_section
from assets.storage.directory import DatasetDirectory
from ml.records import write_atomically
from ml.tracking.registry import Registry

from .records import MonitoringRecord


def publish_monitoring(
    record: MonitoringRecord,
    challenger_version: int,
    directory: DatasetDirectory,
    registry: Registry,
) -> None:
    """Store `record`, and add it to the version's report in the home and in MLflow."""
    record.save(directory.get_monitoring_path(challenger_version))
    report_path = directory.get_report_path(challenger_version)
    if not report_path.exists():
        return
    section = render_template("monitoring.html", record=record)
    page = replace_section(report_path.read_text("utf-8"), "monitoring", section)
    write_atomically(report_path, page)
    run_id = str(registry.get_version(challenger_version).run_id)
    registry.client.log_text(run_id, page, "report.html")

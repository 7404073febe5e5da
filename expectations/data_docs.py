"""The Data Docs: a static site with the latest validation result of each table of a data set.

The pages are rendered from `templates/`, because those of Great Expectations load their scripts,
styles and fonts from CDNs and are unreadable offline.
"""

from datetime import datetime
from pathlib import Path

from filelock import FileLock
from jinja2 import Environment, PackageLoader, StrictUndefined

from ml.records import Record, write_atomically

INDEX_PATH = "index.html"
_TABLES_DIRECTORY = "tables"
_TEMPLATES = Environment(
    loader=PackageLoader("expectations"), autoescape=True, undefined=StrictUndefined
)


class ExpectationResult(Record):
    description: str
    expectation_type: str
    expression: str | None
    """The Spark SQL expression that was aggregated. A row count has none."""
    success: bool
    observed: str
    expected: str


class ValidationReport(Record):
    table: str
    version: int
    validated_at: datetime
    results: list[ExpectationResult]

    @property
    def failures(self) -> list[ExpectationResult]:
        return [result for result in self.results if not result.success]

    @property
    def page_path(self) -> str:
        return f"{_TABLES_DIRECTORY}/{self.table}.html"


def publish_report(report: ValidationReport, site_directory: Path) -> str:
    """Replace the page of `report.table` and rebuild the index. Safe across processes.

    Returns:
        The page's path, relative to `site_directory`.
    """
    page_path = site_directory / report.page_path
    page_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(site_directory / ".lock"):
        write_atomically(page_path, _TEMPLATES.get_template("table.html").render(report=report))
        report.save(page_path.with_suffix(".json"))
        reports = [ValidationReport.load(path) for path in sorted(page_path.parent.glob("*.json"))]
        index_html = _TEMPLATES.get_template("index.html").render(reports=reports)
        write_atomically(site_directory / INDEX_PATH, index_html)
    return report.page_path

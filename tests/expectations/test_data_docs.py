import re
from datetime import UTC, datetime

from expectations.data_docs import ExpectationResult, ValidationReport, publish_report


def build_report(table, version, success=True):
    result = ExpectationResult(
        description="Column <b> is never null",
        expectation_type="expect_column_sum_to_be_between",
        expression="if(a < 1, 0, 1)",
        success=success,
        observed="0" if success else "7",
        expected="0",
    )
    return ValidationReport(
        table=table, version=version, validated_at=datetime.now(UTC), results=[result]
    )


def test_index_lists_only_the_latest_result_of_each_table(tmp_path):
    publish_report(build_report("requests", 111, success=False), tmp_path)
    publish_report(build_report("features", 222), tmp_path)
    assert "Failed</td>" in (tmp_path / "index.html").read_text()
    paths = set(tmp_path.rglob("*"))

    page_path = publish_report(build_report("requests", 333), tmp_path)

    index = (tmp_path / "index.html").read_text()
    assert re.findall(r">(\d{3})<", index) == ["222", "333"]
    assert "Failed</td>" not in index
    assert f'href="{page_path}"' in index
    assert set(tmp_path.rglob("*")) == paths


def test_pages_escape_text_and_refer_only_to_files_in_the_site(tmp_path):
    page_path = publish_report(build_report("requests", 1, success=False), tmp_path)

    assert "Column &lt;b&gt; is never null" in (tmp_path / page_path).read_text()
    for path in tmp_path.rglob("*.html"):
        html = path.read_text()
        assert not re.search(r"//|<script|url\(|@import", html)
        for link in re.findall(r'(?:href|src)="(?!data:)(.*?)"', html):
            assert (path.parent / link).is_file()

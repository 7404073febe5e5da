import datetime as dt

import pytest

from assets.monitoring.checks import is_in_sample
from tests.support.projects import DAY, MAY_6
from tests.support.training_runs import PROMOTION_ASSETS, get_metadata


@pytest.mark.parametrize(("day_of_may", "expected"), [(7, True), (8, False), (9, False)])
def test_days_before_the_test_split_are_in_sample(day_of_may, expected):
    tags = {"test_from": str(MAY_6 + 2 * DAY)}
    assert is_in_sample(tags, dt.date(2017, 5, day_of_may), "UTC") == expected


def test_day_is_scored_by_the_champion_before_its_verdict(trained_project):
    rows = trained_project.read_rows("scores", "day", "version")
    assert len(rows) == 800
    assert {(row["day"].day, row["version"]) for row in rows} == {(8, 1), (10, 2)}
    result = trained_project.materialize("monitoring", partition="2017-05-10")
    metadata = get_metadata(result, "monitoring")
    assert metadata["in-sample"] is False and metadata["auc, all"] > 0.6


def test_past_day_is_marked_as_in_sample(trained_project):
    assets = (*PROMOTION_ASSETS, "scores", "monitoring")
    result = trained_project.materialize(
        *assets, partition="2017-05-09", settings=["gate.margin=0.3"]
    )
    metadata = get_metadata(result, "monitoring")
    validation_auc = trained_project.registry.get_metrics(3)["validation/all/auc"]
    assert metadata["in-sample"] is True and "auc, all" not in metadata
    assert metadata["in-sample auc, all"] == pytest.approx(validation_auc, abs=1e-4)

"""Counters and attributes in Spark, against a brute-force reference on seeded logs."""

import datetime as dt
import random

import pytest
from pyspark.sql import SparkSession

from assets.config.request_schema import build_request_schema
from assets.features.stored_counters import compute_stored_counters
from assets.requests.shapes.impressions import build_scoring_requests
from assets.requests.table import read_clean_tables
from tests.support.projects import DAY, EVENTS, HEADER, IMPRESSIONS, MAY_6, Project

pytestmark = pytest.mark.usefixtures("spark")
ZONE, MIDNIGHT = "Asia/Kolkata", MAY_6 - 19_800
HORIZON = 30 * DAY
ITEMS = {
    "files": "items*",
    "item": "item",
    "features": {"kind": "id", "price": "numeric", "total": "numeric"},
    "running_totals": ["total"],
}


class Shop:
    """Each day has impressions, events and a dated catalogue, in which one item is new."""

    def __init__(self, path):
        impressions = IMPRESSIONS | {"features": {"device": "categorical"}, "of_page": ["device"]}
        self.project = Project.create(
            path, zone=ZONE, impressions=impressions, events=EVENTS, items=ITEMS
        )
        self.rng, self.impressions, self.events, self.catalogues = random.Random(0), [], [], []

    def deliver_day(self):
        rng, day = self.rng, len(self.catalogues)
        items = [f"i{index}" for index in range(3 + day)]
        self.catalogues.append(
            {item: (rng.choice("pq"), rng.randrange(99), rng.randrange(99)) for item in items}
        )
        times = rng.sample(range(MIDNIGHT + day * DAY, MIDNIGHT + (day + 1) * DAY), 24)
        impressions = [
            (user, item, time, rng.randrange(2), device)
            for time, user, device in (
                (time, rng.choice("ab"), rng.choice("mw")) for time in times[:16]
            )
            for item in rng.sample(items, 2)
        ]
        events = [(rng.choice("ab"), rng.choice(items), time, "view") for time in times[12:]]
        self.impressions += impressions
        self.events += events
        catalogue = [(item, *values) for item, values in self.catalogues[day].items()]
        for name, header, rows in (
            (f"impressions_{day}.csv", f"{HEADER},device", impressions),
            (f"events_{day}.csv", "user,item,time,event", events),
            (f"items_2017-05-{6 + day:02}.csv", "item,kind,price,total", catalogue),
        ):
            self.project.write(name, header, *(",".join(map(str, row)) for row in rows))

    def get_attributes(self, item, time):
        day = (time - MIDNIGHT) // DAY
        previous = self.catalogues[day - 1].get(item) if day else None
        return (*self.catalogues[day][item][:2], previous and previous[2])

    def compute_reference(self, user, item, time, device):
        kind, price, total = self.get_attributes(item, time)
        cutoff = time - (time - MIDNIGHT) % DAY
        own = [row for row in self.impressions if row[0] == user and row[2] < time]
        shared = [row for row in self.impressions if row[2] < cutoff]
        own_events = [row[2] for row in self.events if row[:2] == (user, item) and row[2] < time]
        hours = [row[2] - (row[2] - MIDNIGHT) % 3600 for row in shared if row[1] == item]
        clicks_by_time = {row[2]: 0 for row in shared}
        for row in shared:
            clicks_by_time[row[2]] += row[3]
        return {
            "candidate__price": price,
            "candidate__total": total,
            ("user", "clicks", DAY): sum(row[3] for row in own if row[2] >= time - DAY),
            ("user_x_device", "impressions", HORIZON): sum(row[4] == device for row in own),
            ("user_x_item", "events", "since_last"): time - max(own_events, default=time - HORIZON),
            ("user_x_kind", "impressions", HORIZON): sum(
                self.get_attributes(*row[1:3])[0] == kind for row in own
            ),
            ("item", "impressions", "since_first"): time - min(hours, default=time),
            ("item", "expected_clicks", HORIZON): sum(
                500 * clicks_by_time[row[2]] for row in shared if row[1] == item
            ),
            ("kind", "clicks", HORIZON): sum(
                row[3] for row in shared if self.get_attributes(*row[1:3])[0] == kind
            ),
        }


def read_features(request, index, specs):
    """Return one candidate's attributes by column, and its counters by key and statistic."""
    features = {name: request[name][index] for name in ("candidate__price", "candidate__total")}
    for spec in specs:
        vector = request[spec.column][index] if spec.group == "candidate" else request[spec.column]
        for (source, statistic), value in zip(spec.list_statistics(), vector, strict=True):
            features[spec.name, source, statistic] = value
    return features


def test_features_are_those_known_at_each_request_and_incremental_equals_rebuilt(spark, tmp_path):
    shop = Shop(tmp_path)
    project = shop.project
    shop.deliver_day()
    shop.deliver_day()
    project.ingest(build_requests=True)
    before = project.read_rows("requests")
    shop.deliver_day()
    assert project.ingest(build_requests=True) == {dt.date(2017, 5, 8)}
    requests = project.read_rows("requests")
    assert len(requests) == 48 and [row for row in requests if row["day"].day < 8] == before

    specs = build_request_schema(project.select().config).counters
    for request in requests:
        for index, item in enumerate(request["candidate__item"]):
            expected = shop.compute_reference(
                request["user"], item, request["time"], request["context__device"]
            )
            assert expected.items() <= read_features(request, index, specs).items()
    project.ingest("ingest.rebuild=true", build_requests=True)
    assert project.read_rows("requests") == requests

    selection = project.select()
    clean = read_clean_tables(spark, selection.store, project.manifests.load(), selection.config)
    stored = compute_stored_counters(clean, dt.date(2017, 5, 8), dt.date(2017, 5, 8)).to_pylist()
    assert {row["time"]: row["counters"][2] for row in stored if row["value"] == "i0"} == {
        time: sum(row[1] == "i0" and row[2] < time for row in shop.impressions)
        for time in (MIDNIGHT + 2 * DAY, MIDNIGHT + 3 * DAY)
    }


def test_an_undated_snapshot_applies_from_the_end_of_the_log_at_its_delivery(tmp_path):
    users = {"files": "users*", "user": "user", "age": "age"}
    project = Project.create(
        tmp_path, impressions=IMPRESSIONS, users=users, counters={"enabled": False}
    )
    project.write("impressions_0.csv", HEADER, f"a,x,{MAY_6 + 9},1", f"b,x,{MAY_6 + 9},1")
    project.write("users.csv", "user,age", "a,20")
    project.ingest(build_requests=True)
    project.write("users.csv", "user,age", "a,70", "b,40")
    project.ingest()
    project.write("impressions_1.csv", HEADER, f"c,x,{MAY_6},0", f"a,x,{MAY_6 + DAY},1")
    project.ingest(build_requests=True)
    rows = project.read_rows("requests", "user", "time", "age_group")
    assert {(row["user"], row["time"] - MAY_6): row["age_group"] for row in rows} == {
        ("a", 9): "young",
        ("b", 9): "middle-aged",  # A key's first snapshot also applies to earlier requests.
        ("c", 0): "unknown",
        ("a", DAY): "elderly",
    }


def test_a_corrected_snapshot_rebuilds_its_day_and_no_feature_gets_an_internal_column(tmp_path):
    impressions = IMPRESSIONS | {"features": {"row": "numeric"}}
    items = {"files": "items*", "item": "item", "features": {"price": "numeric"}}
    project = Project.create(
        tmp_path, impressions=impressions, items=items, counters={"enabled": False}
    )
    project.write("impressions.csv", f"{HEADER},row", f"a,x,{MAY_6},1,1", f"a,x,{MAY_6 + DAY},1,1")
    project.write("items_2017-05-06.csv", "item,price", "x,5", "y,1")
    project.write("items_2017-05-07.csv", "item,price", "x,500", "y,1")
    project.ingest(build_requests=True)
    project.write("items_2017-05-07.csv", "item,price", "x,5", "y,2")
    assert project.ingest(build_requests=True) == {dt.date(2017, 5, 7)}
    assert project.read_rows("requests", "candidate__price") == [{"candidate__price": [5]}] * 2

    selection, spark = project.select(), SparkSession.getActiveSession()
    clean = read_clean_tables(spark, selection.store, project.manifests.load(), selection.config)
    rows = spark.sql(f"SELECT 'a' user, 'x' item, 7 row, {MAY_6}L time, DATE '1970-01-01' day")
    assert build_scoring_requests(clean, rows).first().candidate__row == [None]


def test_a_snapshot_column_gives_each_row_the_latest_earlier_version(tmp_path):
    rng = random.Random(0)
    items = {"files": "items*", "item": "item", "time": "as_of", "features": {"price": "numeric"}}
    project = Project.create(
        tmp_path, impressions=IMPRESSIONS, items=items, counters={"enabled": False}
    )
    prices = {(rng.choice("wxyz"), MAY_6 + rng.randrange(30)): rng.randrange(3) for _ in range(40)}
    project.write(
        "items.csv",
        "item,as_of,price",
        *(f"{item},{time},{price}" for (item, time), price in prices.items()),
    )
    project.write(
        "impressions.csv",
        HEADER,
        *(f"{item},{item},{MAY_6 + offset},1" for item in "vwxyz" for offset in range(-1, 32)),
    )
    project.ingest(build_requests=True)
    rows = project.read_rows("requests", "user", "time", "candidate__price")
    assert len(rows) == 5 * 33
    for row in rows:
        times = sorted(time for item, time in prices if item == row["user"])
        version_time = max(
            (time for time in times if time <= row["time"]), default=times and times[0]
        )
        assert row["candidate__price"] == [prices[row["user"], version_time] if times else None]

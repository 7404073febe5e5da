import datetime as dt

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from assets.config.dataset import HistoryConfig
from assets.requests.histories import slice_histories
from assets.requests.table import select_ingested_tables
from tests.support.projects import DAY, EVENTS, HEADER, IMPRESSIONS, MAY_6, Project

USER_TIMES = st.tuples(
    st.sampled_from([-(2**62), 0, 7]), st.sampled_from([0, 1, 2, DAY, DAY + 1, 2 * DAY + 1])
)


def build_table(rows):
    columns = {
        "user_key": [user for user, _ in rows],
        "time": [time for _, time in rows],
        "tie": [-index for index in range(len(rows))],
    }
    return pa.table({name: pa.array(values, pa.int64()) for name, values in columns.items()})


@given(st.lists(USER_TIMES, max_size=6), st.lists(USER_TIMES, max_size=25), st.integers(1, 4))
def test_a_history_is_the_last_strictly_earlier_events_within_the_window(requests, events, length):
    config = HistoryConfig(length=length, days=1)
    histories = slice_histories(build_table(requests), build_table(events), ["tie"], "time", config)
    ordered = sorted((time, -index, user) for index, (user, time) in enumerate(events))
    assert histories["tie"].to_pylist() == [
        [tie for time, tie, other in ordered if other == user and end - DAY <= time < end][-length:]
        for user, end in requests
    ]


def test_requests_get_attributes_and_histories_and_a_late_file_rebuilds_only_later_days(
    spark, tmp_path
):
    project = Project.create(
        tmp_path,
        impressions=IMPRESSIONS,
        events=EVENTS,
        users={"files": "users*", "user": "user", "age": "age"},
        items={"files": "items*", "item": "item", "features": {"kind": "categorical"}},
        histories={
            "all": {},
            "carts": {"events": ["Cart"]},
            "shown": {"table": "impressions", "events": ["click"]},
        },
    )
    start, later, events_header = MAY_6, MAY_6 + 2 * DAY, "user,item,time,event"
    project.write(
        "impressions.csv",
        HEADER,
        f"a,x,{start},1",
        f"a,gone,{start},0",
        f"b,x,{start},0",
        f"a,x,{later},0",
    )
    project.write(
        "events.csv",
        events_header,
        f"a,x,{start - 9},View",
        f"a,y,{start - 1},cart",
        f"a,x,{start},buy",
    )
    project.write("users.csv", "user,age", "a,20", "a,61")
    project.write("items.csv", "item,kind", "x,shoe", "x,boot", "y,hat")
    project.ingest(build_requests=True)

    def read_requests():
        columns = [
            "age_group",
            "candidate__kind",
            "label",
            "all__kind",
            "all__event",
            "carts__item",
            "shown__item",
        ]
        rows = project.read_rows("requests", "user", "time", *columns)
        return {(row.pop("user"), row.pop("time")): list(row.values()) for row in rows}

    before = read_requests()
    assert before == {
        ("a", start): [
            "elderly",
            [None, "boot"],
            [0, 1],
            ["boot", "hat"],
            ["view", "cart"],
            ["y"],
            [],
        ],
        ("b", start): ["unknown", ["boot"], [0], [], [], [], []],
        ("a", later): [
            "elderly",
            ["boot"],
            [0],
            ["boot", "hat", "boot"],
            ["view", "cart", "buy"],
            ["y"],
            ["x"],
        ],
    }

    project.write(
        "events_late.csv", events_header, f"a,y,{start + DAY},cart", f"b,y,{start + DAY},cart"
    )
    assert project.ingest(build_requests=True) == {dt.date(2017, 5, 8)}
    after = read_requests()
    assert after.pop(("a", later))[5] == ["y", "y"]
    assert after.items() <= before.items()
    assert project.ingest(build_requests=True) == set()


def test_the_elderly_are_required_only_once_ages_have_arrived(spark, tmp_path):
    users = {"files": "users*", "user": "user", "age": "age", "optional": True}
    project = Project.create(tmp_path, impressions=IMPRESSIONS, users=users)

    def get_required_groups():
        project.ingest()
        config = select_ingested_tables(project.select().config, project.manifests.load())
        return config.gate_settings.required_groups

    project.write("impressions.csv", HEADER, f"a,x,{MAY_6},1")
    assert get_required_groups() is None
    project.write("users.csv", "user,age", "a,70")
    assert get_required_groups() == ["elderly"]

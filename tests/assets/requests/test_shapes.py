"""The three shapes without a point-in-time join, on logs small enough to verify by hand."""

import pytest

from ml.errors import InputError
from tests.support.projects import EVENTS, MAY_6, Project

pytestmark = pytest.mark.usefixtures("spark")
JOINED = {"files": "*", "user": "user", "item": "item", "label": "y", "duplicates": "keep"}


def test_joined_rows_lose_their_padding_and_share_a_request(tmp_path):
    lists = {"item": "items", "kind": "kinds"}
    histories = {
        "old": {"lists": lists},
        "new": {"lists": lists, "newest_first": True, "length": 2},
    }
    project = Project.create(tmp_path, shape="joined", impressions=JOINED, histories=histories)
    project.write(
        "train.csv",
        """user,item,y,items,kinds
        a,1,1,"5,0,10,0,0","1,2,0,0,0"
        a,2,0,"5,0,10,0,0","1,2,0,0,0"
        a,2,0,"0,0,0,0,0","0,0,0,0,0"
        b,3,0,,
        c,4,0,"[5.0, NULL, 0]","[new york, 2, 0]\"""",
    )
    project.ingest(build_requests=True)
    rows = project.read_rows(
        "requests", "candidate__item", "label", "old__item", "old__kind", "new__item"
    )
    assert [list(row.values()) for row in rows] == [
        [["1", "2"], [1, 0], ["5", "0", "10"], ["1", "2", "0"], ["0", "5"]],
        [["2"], [0], [], [], []],
        [["3"], [0], [], [], []],
        [["4"], [0], ["5", None], ["new york", "2"], [None, "5"]],
    ]

    project.write("long.csv", "user,item,y,items,kinds", f'a,1,1,"{"1," * 1000}1","{"1," * 1000}1"')
    with pytest.raises(InputError, match=r"long\.csv has a list of 1,001 events"):
        project.ingest()


def test_negatives_are_unseen_items_even_among_five_and_ages_are_kept(tmp_path):
    items = {f"u{n}": [(n + step) % 5 for step in range(3 + n % 2)] for n in range(40)}
    items |= {"has-all": [0, 1, 2, 3, 4], "rare-item": [0, 1, 9], "short": [0, 1]}
    lines = [
        f"{user},{item},{MAY_6 + step},view,{70 if user == 'u1' else 20}"
        for user, sequence in items.items()
        for step, item in enumerate(sequence)
    ]
    project = Project.create(tmp_path, shape="events", events=EVENTS | {"age": "age"})
    project.write("events.csv", "user,item,time,event,age", *lines)

    def build_requests(assignment):
        project.ingest("sequences.core=3", assignment, build_requests=True)
        return project.read_rows(
            "requests", "user", "age_group", "candidate__item", "label", "events__item"
        )

    requests = build_requests("sequences.negatives=2")
    assert {(request["user"], request["age_group"]) for request in requests} == {
        (f"u{n}", "elderly" if n == 1 else "young") for n in range(40)
    }
    assert len(requests) == 20 * 2 + 20 * 3
    for request in requests:
        seen, length = list(map(str, items[request["user"]])), len(request["events__item"])
        labels = dict(zip(request["candidate__item"], request["label"], strict=True))
        assert request["events__item"] == seen[:length]
        assert sorted(request["label"]) == [0, 0, 1] and labels.pop(seen[length]) == 1
        assert labels.keys() <= set("01234") - set(seen)

    requests = build_requests("sequences.protocol=last-item")
    assert len(requests) == 40 and 10 < sum(request["label"][0] for request in requests) < 30
    for request in requests:
        seen, (candidate,) = list(map(str, items[request["user"]])), request["candidate__item"]
        assert request["events__item"] == seen[:-1]
        assert candidate == seen[-1] if request["label"] == [1] else candidate not in seen


def test_a_session_ends_at_its_first_recommendation_click_and_keeps_its_age(tmp_path):
    sessions = {
        "clicks": [
            "view /a?x=1",
            "product /b#top",
            "view /a",
            "Recommendation Click /c",
            "view /d",
        ],
        "leaves": ["view /a", "view /b", "check out /pay"],
        "short": ["view /a", "view /b"],
        "short-before-click": ["view /a", "recommendation click /c", "view /a", "view /b"],
    }
    lines = [
        f"{name},{MAY_6 + step},{','.join(event.rsplit(' ', 1))},66"
        for name, events in sessions.items()
        for step, event in enumerate(events)
    ]
    table = {
        "files": "*",
        "user": "session",
        "time": "time",
        "event": "type",
        "url": "url",
        "age": "age",
    }
    project = Project.create(tmp_path, shape="sessions", events=table)
    project.write("log.csv", "session,time,type,url,age", *lines)
    project.ingest(build_requests=True)
    rows = project.read_rows("requests", "user", "age_group", "label", "events__item")
    assert {row.pop("user"): list(row.values()) for row in rows} == {
        "clicks": ["elderly", [1], ["view:/a", "product:/b", "view:/a"]],
        "leaves": ["elderly", [0], ["view:/a", "view:/b", "check out:/pay"]],
    }
    with pytest.raises(InputError, match="no recommendation clicks"):
        project.ingest("sessions.clicks=teaser", build_requests=True)

"""Sessions: one request for each, labelled by whether it clicks a recommendation."""

import copy

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from ml.errors import InputError

from ..clean_tables import CleanTables
from .events import add_step


def build_requests(clean: CleanTables) -> DataFrame:
    settings, events = clean.config.sessions, _tokenize_events(clean)
    is_click = F.col("event").isin([event.lower() for event in settings.clicks])
    if events.where(is_click).isEmpty():
        raise InputError(
            "The log has no recommendation clicks, so there is nothing to learn: no event has the "
            f"type {' or '.join(map(repr, settings.clicks))}. Name that type in sessions.clicks."
        )
    click_step = F.min(F.when(is_click, F.col("step"))).over(Window.partitionBy("user"))
    events = events.withColumn("click_step", click_step)
    events = events.where("click_step IS NULL OR step < click_step")
    # Length is filtered after truncation. Otherwise only sessions with a click could be short.
    sessions = (
        events.groupBy("user")
        .agg(
            F.max("day").alias("day"),
            F.max("time").alias("time"),
            (F.max("step") + 1).alias("step"),
            F.max("click_step").isNotNull().cast("tinyint").alias("label"),
        )
        .where(F.col("step") > settings.min_events)
    )
    clean = copy.replace(clean, tables=clean.tables | {"events": events})
    return clean.select_output(clean.join_histories(clean.group_requests(sessions)))


def build_scoring_requests(clean: CleanTables, rows: DataFrame) -> DataFrame:
    """Score each session as of its last event up to the row's time, as in training."""
    events = _tokenize_events(clean)
    limits = rows.select("row", "user", F.col("time").alias("max_time"))
    ends = (
        limits.join(events, "user")
        .where("time <= max_time")
        .groupBy("row")
        .agg(F.max("time").alias("last_time"), (F.max("step") + 1).alias("next_step"))
    )
    rows = rows.join(ends, "row", "left").withColumns(
        {
            "time": F.coalesce("last_time", "time"),
            "step": F.coalesce("next_step", F.lit(1)),
            "chunk": F.col("row"),  # A session has no candidates, so each row is its own request.
        }
    )
    clean = copy.replace(clean, tables=clean.tables | {"events": events})
    return clean.select_output(clean.join_histories(clean.group_requests(rows, "row"), rows), "row")


def _tokenize_events(clean: CleanTables) -> DataFrame:
    """Add `step`, and `item` as `event type:URL` without the query string or the fragment."""
    events = clean.tables["events"]
    if "event" not in events.columns:
        events = events.withColumn("event", F.lit(None).cast("string"))
    url = F.substring_index(F.substring_index("url", "?", 1), "#", 1)
    events = events.withColumn("item", F.concat_ws(":", "event", url))
    return add_step(events, clean.config.sequences.seed)

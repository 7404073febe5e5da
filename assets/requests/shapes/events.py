"""Events only: the next item against sampled negatives."""

import copy

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from assets.config.dataset import SequenceSettings
from assets.config.tables import get_feature_column
from ml.errors import InputError

from ..clean_tables import CleanTables
from . import impressions


def build_requests(clean: CleanTables) -> DataFrame:
    settings = clean.config.sequences
    # Histories have all events, as they do at scoring. Only candidates come from the k-core.
    events = add_step(clean.tables["events"], settings.seed).localCheckpoint()
    core_events = filter_k_core(events, settings.core)
    if core_events.isEmpty():
        raise InputError(
            f"The log is too small to train on: no events are left once users and items seen under "
            f"{settings.core} times are dropped. Give more of the log, or lower sequences.core."
        )
    candidates = sample_candidates(core_events, settings).join(
        build_catalogue(clean, events), "item"
    )
    clean = copy.replace(clean, tables=clean.tables | {"events": events})
    return clean.select_output(clean.join_histories(clean.group_requests(candidates)))


def build_scoring_requests(clean: CleanTables, rows: DataFrame) -> DataFrame:
    catalogue = build_catalogue(clean, clean.tables["events"])
    rows = rows.drop(*catalogue.columns[1:]).join(catalogue, "item", "left")
    return impressions.build_scoring_requests(clean, rows)


def filter_k_core(events: DataFrame, min_count: int) -> DataFrame:
    """Repeatedly drop the users and items with fewer than `min_count` events."""
    pairs = events.groupBy("user", "item").count().localCheckpoint()
    pair_count = pairs.count()
    while True:
        for key in ("user", "item"):
            totals = pairs.groupBy(key).agg(F.sum("count").alias("total"))
            pairs = pairs.join(totals.where(F.col("total") < min_count), key, "left_anti")
        pairs = pairs.localCheckpoint(eager=False)
        pair_count, previous_count = pairs.count(), pair_count
        if pair_count == previous_count:
            return events.join(pairs, ["user", "item"], "left_semi")


def add_step(events: DataFrame, seed: int) -> DataFrame:
    """Add `step`, each event's position in its user's sequence. `seed` breaks ties in time."""
    order = [name for name in ("time", "order") if name in events.columns]
    tie_breaker = F.xxhash64(F.lit(seed), *sorted(set(events.columns) - {"copies"}))
    window = Window.partitionBy("user").orderBy(*order, tie_breaker)
    return events.withColumn("step", F.row_number().over(window))


def build_catalogue(clean: CleanTables, events: DataFrame) -> DataFrame:
    """Return each item's `of_item` features, the one source for positives and negatives alike."""
    names = map(get_feature_column, clean.config.tables["events"].of_item)
    return events.groupBy("item").agg(
        F.count("*").alias("event_count"), *(F.min(name).alias(name) for name in names)
    )


def sample_candidates(events: DataFrame, settings: SequenceSettings) -> DataFrame:
    """Return rows of `user`, `day`, `time`, `step`, `item` and `label`."""
    items = events.select("item").distinct()
    items = items.withColumn("index", F.row_number().over(Window.orderBy("item")) - 1)
    items = items.localCheckpoint()
    user_items = (
        events.join(items, "item")
        .groupBy("user")
        .agg(F.sort_array(F.collect_set("index")).alias("seen_indices"))
    )

    def hash_draw(draw: Column) -> Column:
        return F.xxhash64(F.lit(settings.seed), "user", "step", draw)

    # Draw 0 is the positive, and every other draw is a negative.
    if settings.protocol == "last-item":
        targets, max_requests = events, 1
        draws = F.array(F.pmod(hash_draw(F.lit(-1)), F.lit(2)).cast("int"))
    else:
        # The history alone would tell a repeat from a negative, so only new items are targets.
        is_first = F.row_number().over(Window.partitionBy("user", "item").orderBy("step")) == 1
        targets = events.withColumn("is_first", is_first).where("is_first")
        max_requests, draws = settings.last_steps, F.sequence(F.lit(0), F.lit(settings.negatives))
    recency = F.row_number().over(Window.partitionBy("user").orderBy(F.desc("step")))
    targets = targets.where("step > 1").withColumn("recency", recency)
    targets = targets.where(F.col("recency") <= max_requests)

    # Sample a rank among the unseen items, then skip the seen indices: no rejection is needed.
    unseen_count = items.count() - F.size("seen_indices")
    rank = F.pmod(hash_draw(F.col("draw")), unseen_count)
    index = F.aggregate(
        "seen_indices", rank, lambda total, seen: total + (seen <= total).cast("long")
    )
    rows = targets.join(user_items, "user").where(unseen_count > 0)
    rows = rows.withColumn("draw", F.explode(draws))
    rows = rows.select("user", "day", "time", "step", "item", "draw", index.alias("index"))
    is_positive = F.col("draw") == 0
    return rows.join(items.withColumnRenamed("item", "negative_item"), "index").select(
        "user",
        "day",
        "time",
        "step",
        F.when(is_positive, F.col("item")).otherwise(F.col("negative_item")).alias("item"),
        is_positive.cast("tinyint").alias("label"),
    )

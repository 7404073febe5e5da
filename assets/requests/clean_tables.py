"""The transformations that every shape shares: grouping, attribute lookups and histories."""

import copy
import datetime as dt
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from assets.config.dataset import AgeSettings, DatasetConfig
from assets.config.request_schema import build_request_schema
from assets.config.tables import get_feature_column
from assets.ingestion.parsing import list_request_key
from ml.schema import (
    CANDIDATE,
    CLICKS,
    CONTEXT,
    EVENTS,
    EXPECTED_CLICK_SCALE,
    EXPECTED_CLICKS,
    FOLD_COUNT,
    IMPRESSIONS,
    UNKNOWN_AGE,
    FeatureType,
    Schema,
    format_column_name,
)

from .attributes import join_as_of
from .counters import join_counters, join_shared_counters
from .histories import join_history

_ROLE_FIELDS = ("item", "event", "baseline")


@dataclass(frozen=True)
class CleanTables:
    """A data set's clean tables by name. `row_count` is their approximate total."""

    config: DatasetConfig
    tables: dict[str, DataFrame]
    row_count: int = 0

    @cached_property
    def schema(self) -> Schema:
        return build_request_schema(self.config)

    def select_days(self, first_day: dt.date, last_day: dt.date) -> CleanTables:
        """Return a copy whose logs have only the rows from `first_day` to `last_day`."""
        is_selected = F.col("day").between(first_day, last_day)
        tables = {
            name: table.where(is_selected) if "day" in table.columns else table
            for name, table in self.tables.items()
        }
        return copy.replace(self, tables=tables)

    def group_requests(
        self, impressions: DataFrame, payload: str = "label", users: DataFrame | None = None
    ) -> DataFrame:
        """Return a row for each request, with its counters.

        Candidate fields and the column `payload` become lists. `users` is as for
        `join_histories`.
        """
        key = list_request_key(self.config, impressions.columns)
        candidates = self._join_attributes(impressions, "items", "item")
        fields = {
            format_column_name(CANDIDATE, name): _get_field(candidates, name, feature_type)
            for name, feature_type in self.schema.candidate.items()
        }
        fields["baseline"] = _get_field(candidates, "baseline", "numeric")
        candidates = candidates.select(
            *key, *(value.alias(name) for name, value in fields.items()), payload
        )
        names = [*fields, payload]
        if self.schema.counters:
            log = self.build_counter_log()
            candidates, shared_names = join_shared_counters(
                candidates, log, self.schema, self.row_count
            )
            names += shared_names
        requests = candidates.groupBy(*key).agg(
            F.sort_array(F.collect_list(F.struct(*names))).alias("candidates")
        )
        requests = requests.select(
            *key,
            F.xxhash64(F.to_json(F.struct(*key))).alias("request_id"),
            *(F.col("candidates")[name].alias(name) for name in names),
        )
        if not self.schema.counters:
            return requests
        context_keys = {
            name: value
            for name, value in self._get_counter_keys(requests).items()
            if name.startswith(format_column_name(CONTEXT, ""))
        }
        user_log = _select_users(log.drop(EXPECTED_CLICKS), users)
        requests = join_counters(
            requests.withColumns(context_keys), user_log, self.schema, self.row_count
        )
        return requests.drop(*context_keys)

    def build_counter_log(self) -> DataFrame:
        """Return a row for each impression and event, with `time`, the keys and the weights."""
        request = Window.partitionBy("user", "time")
        expected_clicks = F.round(EXPECTED_CLICK_SCALE * F.avg("label").over(request))
        weights = {IMPRESSIONS: F.lit(1), CLICKS: F.col("label"), EXPECTED_CLICKS: expected_clicks}
        log = self._select_counter_rows("impressions", weights)
        if "events" not in self.tables:
            return log
        events = self._select_counter_rows("events", {EVENTS: F.lit(1)})
        return log.unionByName(events, allowMissingColumns=True)

    def join_histories(self, requests: DataFrame, users: DataFrame | None = None) -> DataFrame:
        """Pass the requests' `users` where they are a small fraction of the log's."""
        requests = requests.withColumn("user_key", F.xxhash64("user"))
        for name, history in self.config.history_configs.items():
            rows = _select_users(self.tables[history.table], users)
            events = self._select_events(rows, name)
            requests = join_history(requests, events, name, history, self.row_count)
        return requests

    def select_output(self, requests: DataFrame, payload: str = "label") -> DataFrame:
        """Join the user's attributes, and select the columns of the `requests` table."""
        requests = self._join_event_ages(self._join_attributes(requests, "users", "user"))
        age = _get_column_or_null(requests, "age").cast("string")
        context_columns = [format_column_name(CONTEXT, name) for name in self.schema.context]
        return requests.select(
            "day",
            "time" if self.schema.zone else F.lit(0).cast("long").alias("time"),
            "request_id",
            "user",
            F.xxhash64("user").alias("user_key"),
            F.pmod(F.xxhash64("user", F.lit("fold")), F.lit(FOLD_COUNT)).cast("int").alias("fold"),
            get_age_group(age, self.config.ages).alias("age_group"),
            "holdout" if "holdout" in requests.columns else F.lit(False).alias("holdout"),
            payload,
            "baseline",
            *(
                _get_field(requests, name, feature_type).alias(format_column_name(CONTEXT, name))
                for name, feature_type in self.schema.context.items()
            ),
            *(name for name in self.schema.columns() if name not in ("time", *context_columns)),
        )

    def _select_events(self, rows: DataFrame, history_name: str) -> DataFrame:
        history = self.config.history_configs[history_name]
        if history.table == "impressions":
            rows = rows.withColumn("event", F.when(F.col("label") == 1, "click").otherwise("skip"))
        if history.events is not None:
            event_types = [event.lower() for event in history.events]
            rows = rows.where(_get_field(rows, "event", "id").isin(event_types))
        rows = self._join_attributes(rows, "items", "item")
        return rows.select(
            F.xxhash64("user").alias("user_key"),
            *(name for name in ("time", "step", "order") if name in rows.columns),
            *(
                _get_field(rows, name, feature_type).alias(name)
                for name, feature_type in self.schema.histories[history_name].fields.items()
            ),
        )

    def _select_counter_rows(self, table: str, weights: dict[str, Column]) -> DataFrame:
        rows = self._join_attributes(self.tables[table], "items", "item")
        return rows.select(
            "user",
            "time",
            *(value.alias(name) for name, value in self._get_counter_keys(rows).items()),
            *(value.cast("int").alias(name) for name, value in weights.items()),
        )

    def _get_counter_keys(self, rows: DataFrame) -> dict[str, Column]:
        names = {name for spec in self.schema.counters for name in spec.key} - {"user"}
        return {name: _get_field(rows, name.partition("__")[2], "id") for name in sorted(names)}

    def _join_attributes(self, rows: DataFrame, table: str, key: str) -> DataFrame:
        if table not in self.tables or key not in rows.columns:
            return rows
        return join_as_of(rows, self.tables[table], key)

    def _join_event_ages(self, requests: DataFrame) -> DataFrame:
        """Where no other table gives a user's age, take the first that their events give."""
        if "events" not in self.tables or "age" not in self.tables["events"].columns:
            return requests
        events = self.tables["events"].where("age IS NOT NULL")
        ages = events.groupBy("user").agg(F.min(F.struct("time", "age"))["age"].alias("event_age"))
        age = F.coalesce(_get_column_or_null(requests, "age"), "event_age")
        return requests.join(ages, "user", "left").withColumn("age", age)


def get_age_group(age: Column, settings: AgeSettings) -> Column:
    group = F.when(age.isNull(), UNKNOWN_AGE)
    for label, name in settings.labels.items():
        group = group.when(F.lower(age) == label.lower(), name)
    years = age.try_cast("double")
    for name, (min_age, max_age) in settings.groups.items():
        group = group.when((years >= min_age) & (years < max_age), name)
    return group.otherwise(UNKNOWN_AGE)


def _select_users(rows: DataFrame, users: DataFrame | None) -> DataFrame:
    if users is None:
        return rows
    return rows.join(users.select("user").distinct(), "user", "left_semi")


def _get_field(rows: DataFrame, name: str, feature_type: FeatureType) -> Column:
    """Return the role or the feature `name`, or null if `rows` lack it."""
    value = _get_column_or_null(rows, name if name in _ROLE_FIELDS else get_feature_column(name))
    return value.cast("double" if feature_type == "numeric" else "string")


def _get_column_or_null(rows: DataFrame, name: str) -> Column:
    return F.col(name) if name in rows.columns else F.lit(None)

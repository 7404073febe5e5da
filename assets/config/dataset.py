"""The typed configuration of a data set, validated from a preset or a TOML description."""

import datetime as dt
from collections.abc import Collection
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from expectations.settings import CheckSettings, GateSettings, MonitoringSettings
from ml.records import Record
from ml.schema import ALL, CANDIDATE, CONTEXT, ELDERLY, MIDDLE_AGED, UNKNOWN_AGE, YOUNG
from ml.settings import (
    EncoderSettings,
    Fraction,
    ModelConfig,
    ModelName,
    ModelSettings,
    Profile,
    SkipgramSettings,
    TrainingSettings,
    build_model_config,
)

from .cron import CronExpression
from .tables import TableConfig

Shape = Literal["impressions", "joined", "events", "sessions"]
DatasetName = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$", max_length=64)
]
Identifier = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9]*([_-][a-z0-9]+)*$")]
TABLE_NAMES = ("impressions", "events", "users", "items")

# Shape -> table -> required roles. The first table of a shape is its primary table.
REQUIRED_ROLES: dict[str, dict[str, tuple[str, ...]]] = {
    "impressions": {"impressions": ("user", "item", "time", "label"), "events": ("user", "time")},
    "joined": {"impressions": ("user", "label")},
    "events": {"events": ("user", "item", "time")},
    "sessions": {"events": ("user", "time", "url")},
}
_RESERVED_HISTORY_NAMES = {CONTEXT, CANDIDATE, "feature"}
_UNLIMITED_DAYS = 36_500


class HistoryConfig(Record):
    table: Literal["events", "impressions"] = Field(
        "events", description="The source table. An impression's event type is `click` or `skip`."
    )
    events: list[str] | None = Field(None, description="The event types to keep; by default all.")
    length: PositiveInt = Field(
        50, le=1000, description="The maximum number of events; the newest are kept."
    )
    days: PositiveInt = Field(90, description="The maximum age of an event, in days.")
    lists: dict[str, str] = Field({}, description="`joined`: the list column of each field.")
    newest_first: bool = Field(
        False, description="`joined`: the lists start with the newest event."
    )
    padding: str = Field(
        "0", description="`joined`: the value of trailing padding, which is removed."
    )


class AgeSettings(Record):
    groups: dict[Identifier, tuple[float, float]] = Field(
        {YOUNG: (1, 35), MIDDLE_AGED: (35, 50), ELDERLY: (50, 130)},
        description="Each group's age range: inclusive lower bound, exclusive upper bound.",
    )
    labels: dict[str, Identifier] = Field(
        {}, description="The group of each age value that is text."
    )
    published: dict[Identifier, float] = Field(
        {}, description="Published group fractions, printed beside the observed ones."
    )

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.groups, *self.labels.values(), UNKNOWN_AGE]))


class SplitSettings(Record):
    window_days: PositiveInt = Field(
        30, description="The length of the rolling training window, in days."
    )
    validation_from: dt.date | None = Field(
        None, description="The first validation day. All earlier days are for training."
    )
    test_from: dt.date | None = Field(
        None, description="The first test day. The test split extends to the last day."
    )
    test_share: Fraction | None = Field(
        None, description="The fraction of requests, newest first, in the test split."
    )
    validation_share: Fraction = Field(
        0.1, description="With `test_share`: the fraction of the remainder for validation."
    )

    @model_validator(mode="after")
    def _check_date_order(self) -> Self:
        if (self.validation_from is None) != (self.test_from is None):
            raise ValueError("validation_from and test_from must be set together")
        if self.validation_from and self.test_from and self.validation_from >= self.test_from:
            raise ValueError(
                f"validation_from must be earlier than test_from; received {self.validation_from} "
                f"and {self.test_from}"
            )
        return self


class IngestSettings(Record):
    max_bad_share: float = Field(
        0.05, ge=0, le=1, description="A file with a larger fraction of invalid rows stops the run."
    )
    earliest: dt.date = Field(dt.date(1990, 1, 1), description="Rows before this date are invalid.")
    latest: dt.date | None = Field(
        None, description="Rows after this date are invalid; by default tomorrow."
    )
    max_candidates: PositiveInt = Field(
        2000, description="The maximum number of impressions in a request."
    )
    max_list: PositiveInt = Field(1000, description="`joined`: the maximum length of a list.")
    forget_deleted: bool = Field(False, description="Drop the rows of deleted files.")
    keep_previous_input: bool = Field(
        False,
        description=(
            "When the input changes and shares no file with the previous one, "
            "keep the previous rows."
        ),
    )
    rebuild: bool = Field(False, description="Rebuild every day with the current users and items.")


class CounterSettings(Record):
    enabled: bool = Field(
        True, description="Compute point-in-time counters for `impressions` logs."
    )
    refresh_seconds: PositiveInt = Field(
        86_400,
        le=86_400,
        description="Counters that users share include the rows before the last multiple of this.",
    )
    max_fields: NonNegativeInt = Field(
        8, description="The maximum number of discrete item and impression features to count by."
    )


class SequenceSettings(Record):
    protocol: Literal["next-item", "last-item"] = Field(
        "next-item",
        description=(
            "`next-item`: new items with sampled negatives. `last-item`: each user's last item, "
            "replaced by a negative for half of the users."
        ),
    )
    core: PositiveInt = Field(
        5, description="Drop users and items with fewer interactions (k-core)."
    )
    negatives: PositiveInt = Field(
        1, le=100, description="`next-item`: the number of negatives per request."
    )
    last_steps: PositiveInt = Field(
        10, description="`next-item`: the maximum number of requests per user."
    )
    seed: int = Field(0, description="The seed for negative sampling and tie-breaking.")


class SessionSettings(Record):
    clicks: list[str] = Field(
        ["recommendation click", "recommendation_click"],
        description="The event types that are a click on a recommendation.",
    )
    min_events: PositiveInt = Field(
        3, description="Drop sessions with fewer events before their first click."
    )


class ScheduleSettings(Record):
    cron: CronExpression = Field(
        "0 2 * * *", description="The training schedule, in the data set's time zone."
    )
    maintenance_cron: CronExpression = Field(
        "0 5 * * 0", description="The schedule of compaction and cleanup."
    )
    settle_seconds: float = Field(
        60, ge=0, description="Seconds that a file must be unmodified before it is ingested."
    )
    keep_days: PositiveFloat = Field(
        7, description="The retention of replaced Delta files, in days."
    )


class DatasetConfig(Record):
    name: DatasetName = Field(
        description="The name of the tables, assets and registered model; by default the file name."
    )
    input: str | None = Field(None, description="A file, directory or glob, relative to this file.")
    shape: Shape = Field("impressions", description="How requests are derived from the logs.")
    zone: str = Field("UTC", description="The time zone of days, and of times without an offset.")
    models: list[ModelName] = Field(
        ["gati-rs", "bilstm", "lstm"],
        min_length=1,
        description="The models that each training run fits.",
    )
    profile: Profile = Field("default", description="`paper` uses the papers' sizes and settings.")
    baseline_as_input: bool = Field(True, description="The `baseline` column is also a feature.")

    impressions: TableConfig | None = None
    events: TableConfig | None = None
    users: TableConfig | None = None
    items: TableConfig | None = None
    histories: dict[Identifier, HistoryConfig] | None = None

    ages: AgeSettings = AgeSettings()
    split: SplitSettings = SplitSettings()
    ingest: IngestSettings = IngestSettings()
    counters: CounterSettings = CounterSettings()
    sequences: SequenceSettings = SequenceSettings()
    sessions: SessionSettings = SessionSettings()
    checks: CheckSettings = CheckSettings()
    encoder: EncoderSettings = EncoderSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    skipgram: SkipgramSettings = SkipgramSettings()
    gate: GateSettings = GateSettings()
    monitoring: MonitoringSettings = MonitoringSettings()
    night: ScheduleSettings = ScheduleSettings()

    @field_validator("zone")
    @classmethod
    def _validate_zone(cls, zone: str) -> str:
        try:
            return ZoneInfo(zone).key
        except KeyError, ValueError, OSError:
            raise ValueError(
                f"{zone} is not a time zone; use a name such as Asia/Shanghai"
            ) from None

    @field_validator("histories")
    @classmethod
    def _sort_histories(
        cls, histories: dict[str, HistoryConfig] | None
    ) -> dict[str, HistoryConfig] | None:
        if histories is None:
            return None
        if reserved_names := histories.keys() & _RESERVED_HISTORY_NAMES:
            raise ValueError(f"the history name {min(reserved_names)} is reserved")
        return dict(sorted(histories.items()))

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        if self.primary_table not in self.tables:
            raise ValueError(f"the shape {self.shape} requires an [{self.primary_table}] table")
        for name, table in self.tables.items():
            if name not in self.required_roles:
                raise ValueError(f"the shape {self.shape} has no [{name}] table")
            for role in self.required_roles[name]:
                if role not in table.roles:
                    raise ValueError(f'[{name}] requires its {role} column: {role} = "..."')
            if (
                unknown_names := {*table.of_page, *table.of_item, *table.running_totals}
                - table.features.keys()
            ):
                raise ValueError(f"{min(unknown_names)} is not in [{name}.features]")
        return self

    @model_validator(mode="after")
    def _check_histories(self) -> Self:
        for name, history in (self.histories or {}).items():
            if (self.shape == "joined") != bool(history.lists):
                raise ValueError(
                    f"[histories.{name}] must set lists if, and only if, the shape is joined; "
                    f"the shape is {self.shape}"
                )
            if not history.lists and history.table not in self.tables:
                raise ValueError(f"[histories.{name}] requires an [{history.table}] table")
        return self

    @model_validator(mode="after")
    def _check_age_groups(self) -> Self:
        if ALL in self.ages.names:
            raise ValueError(f"the age group name {ALL} is reserved")
        if unknown_names := set(self.gate.required_groups or []) - set(self.ages.names):
            raise ValueError(
                f"gate.required_groups: {min(unknown_names)} is not one of {self.ages.names}"
            )
        return self

    @property
    def primary_table(self) -> str:
        """The name of the table that requests are derived from."""
        return next(iter(REQUIRED_ROLES[self.shape]))

    @property
    def required_roles(self) -> dict[str, tuple[str, ...]]:
        """For each table that the shape allows, the roles that every row must have."""
        return REQUIRED_ROLES[self.shape] | {"users": ("user",), "items": ("item",)}

    @property
    def tables(self) -> dict[str, TableConfig]:
        return {name: table for name in TABLE_NAMES if (table := getattr(self, name))}

    @property
    def history_configs(self) -> dict[str, HistoryConfig]:
        """`histories`; by default one history of the events, or else of earlier impressions."""
        if self.histories is not None or self.shape == "joined":
            return self.histories or {}
        if self.events is None:
            return {"shown": HistoryConfig(table="impressions")}
        if self.shape == "impressions":
            return {"events": HistoryConfig()}
        return {"events": HistoryConfig(days=_UNLIMITED_DAYS)}

    @property
    def is_timed(self) -> bool:
        return self.tables[self.primary_table].time is not None

    @property
    def has_ages(self) -> bool:
        return any(table.age for table in self.tables.values())

    @property
    def gate_settings(self) -> GateSettings:
        """`gate`, with `required_groups` defaulting to the elderly if the data set has ages."""
        if self.gate.required_groups is None and self.has_ages and ELDERLY in self.ages.names:
            return self.gate.model_copy(update={"required_groups": [ELDERLY]})
        return self.gate

    def get_today(self) -> dt.date:
        """Return the current date in `zone`."""
        return dt.datetime.now(ZoneInfo(self.zone)).date()

    def get_model_config(self, name: ModelName) -> ModelConfig:
        """Return the defaults of model `name` under `profile`, with this data set's overrides."""
        sections = {"model": self.model, "training": self.training, "skipgram": self.skipgram}
        return build_model_config(name, self.profile, **sections)

    def select_tables(self, names: Collection[str]) -> Self:
        """Return a copy with only the tables in `names`, and the histories that they supply."""
        histories = self.histories
        if histories is not None:
            histories = {
                name: history
                for name, history in histories.items()
                if history.lists or history.table in names
            }
        removed_tables = {name: None for name in self.tables if name not in names}
        return self.model_copy(update={**removed_tables, "histories": histories})

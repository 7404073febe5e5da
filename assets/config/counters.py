"""Which point-in-time counters a data set has."""

from collections.abc import Collection

from ml.schema import (
    CANDIDATE,
    CLICKS,
    CONTEXT,
    EVENTS,
    EXPECTED_CLICKS,
    IMPRESSIONS,
    CounterSpec,
    format_column_name,
)

from .dataset import DatasetConfig

HORIZON_DAYS = 30
_HORIZON = HORIZON_DAYS * 86_400
_USER_WINDOWS = [300, 3_600, 86_400, _HORIZON]
_ITEM_WINDOWS = [3_600, 86_400, _HORIZON]


def build_counter_specs(config: DatasetConfig, position: str | None) -> list[CounterSpec]:
    """Return the counters by user, by item, by each discrete field, and by user and each of those.

    Only the `impressions` shape has any: the others have no log of what was shown.
    """
    if config.shape != "impressions" or not config.counters.enabled:
        return []
    table = config.tables["impressions"]
    item_fields = _list_discrete_fields(config, "items")
    impression_fields = [
        name for name in _list_discrete_fields(config, "impressions") if name != position
    ]
    fields = list(dict.fromkeys([*item_fields, *impression_fields]))[: config.counters.max_fields]
    event_fields: set[str] = set()
    if config.events:
        event_fields = {"user", *config.events.features}
        if config.events.item:
            event_fields |= {"item", *item_fields}

    def build_spec(
        key_fields: Collection[str], windows: list[int] | None = None, extra_source: str = ""
    ) -> CounterSpec:
        sources = [IMPRESSIONS, CLICKS]
        if event_fields.issuperset(key_fields):
            sources.append(EVENTS)
        key = [
            name
            if name == "user"
            else format_column_name(CONTEXT if name in table.of_page else CANDIDATE, name)
            for name in key_fields
        ]
        return CounterSpec(
            key=key,
            sources=[*sources, extra_source] if extra_source else sources,
            windows=windows or [_HORIZON],
            has_first_age=windows is not None,
            refresh_seconds=None if "user" in key else config.counters.refresh_seconds,
        )

    fields = [name for name in fields if name != "user"]
    return [
        build_spec(["user"], _USER_WINDOWS),
        build_spec(["user", "item"], _USER_WINDOWS),
        *(build_spec(["user", name]) for name in fields),
        build_spec(["item"], _ITEM_WINDOWS, EXPECTED_CLICKS),
        *(build_spec([name]) for name in fields if name not in table.of_page),
    ]


def _list_discrete_fields(config: DatasetConfig, table: str) -> list[str]:
    feature_types = config.tables[table].feature_types if table in config.tables else {}
    return [name for name, feature_type in feature_types.items() if feature_type != "numeric"]

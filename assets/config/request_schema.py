"""The schema of a data set's requests, derived from its configuration."""

from ml.schema import FeatureType, History, Schema

from .counters import build_counter_specs
from .dataset import DatasetConfig, HistoryConfig
from .tables import TableConfig, normalize_name


def build_request_schema(config: DatasetConfig) -> Schema:
    """Assign each configured feature to the context, the candidate or a history."""
    table = config.tables[config.primary_table]
    context = _get_feature_types(config.users)
    context |= {name: table.feature_types[name] for name in table.of_page}
    candidate = _get_candidate_fields(config)
    histories = {
        name: History(fields=_get_history_fields(config, history, candidate), length=history.length)
        for name, history in config.history_configs.items()
    }
    zone = config.zone if config.is_timed else None
    position = normalize_name(table.position) if table.position else None
    return Schema(
        context=context,
        candidate=candidate,
        histories=histories,
        zone=zone,
        position=position if position in candidate else None,
        counters=build_counter_specs(config, position),
    )


def _get_candidate_fields(config: DatasetConfig) -> dict[str, FeatureType]:
    if config.shape == "sessions":
        return {}
    table = config.tables[config.primary_table]
    fields: dict[str, FeatureType] = {"item": "id"} if table.item else {}
    fields |= _get_feature_types(config.items)
    if config.shape == "events":
        names = table.of_item
    else:
        names = [name for name in table.features if name not in table.of_page]
    fields |= {name: table.feature_types[name] for name in names}
    if table.baseline and config.baseline_as_input:
        fields["baseline"] = "numeric"
    return fields


def _get_history_fields(
    config: DatasetConfig, history: HistoryConfig, candidate: dict[str, FeatureType]
) -> dict[str, FeatureType]:
    if history.lists:
        return {name: candidate.get(name, "id") for name in sorted(history.lists)}
    table = config.tables[history.table]
    if config.shape == "sessions":
        return {"item": "id", **table.feature_types}
    fields: dict[str, FeatureType] = {}
    if table.item:
        fields["item"] = "id"
        for name, feature_type in _get_feature_types(config.items).items():
            if feature_type != "numeric":
                fields[name] = feature_type
    for name, feature_type in table.feature_types.items():
        if name not in table.of_page:
            fields[name] = feature_type
    if table.event or table.label or not fields:
        fields["event"] = "categorical"
    return fields


def _get_feature_types(table: TableConfig | None) -> dict[str, FeatureType]:
    return table.feature_types if table else {}

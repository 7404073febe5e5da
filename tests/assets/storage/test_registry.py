import pytest

from assets.storage.mlflow import open_registry
from ml.errors import InputError


def test_model_that_was_never_registered_has_no_versions_and_no_champion(registry_project):
    registry = open_registry(registry_project.home, "other")
    assert (registry.list_versions(), registry.get_aliases()) == ([], {})
    with pytest.raises(InputError, match="other has no champion yet"):
        registry.require_champion()


def test_alias_is_set_moved_and_deleted_idempotently(registry_project):
    registry = registry_project.registry
    for version in (1, 1, 2, None, None):
        registry.set_alias("champion", version)
        assert registry.get_champion() == version


def test_versions_are_found_by_number_and_by_tags(registry_project):
    registry = registry_project.registry
    assert registry.list_versions({"model": "logistic"}) == [1, 2, 3, 4]
    assert registry.list_versions({"model": "logistic", "features": "f2"}) == [2]
    with pytest.raises(InputError, match="shop has no version 5"):
        registry.get_version(5)

"""A data set's registered model in MLflow: its versions, their tags, and the three aliases."""

from dataclasses import dataclass

from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from ..errors import InputError

CHAMPION, CHALLENGER, PREVIOUS = "champion", "challenger", "previous"
MAX_DESCRIPTION_LENGTH = 5000
"""MLflow's column size, which PostgreSQL enforces."""


@dataclass(frozen=True)
class Registry:
    client: MlflowClient
    name: str

    def get_aliases(self) -> dict[str, int]:
        aliases = self.client.get_registered_model(self.name).aliases if self._exists() else {}
        return {alias: int(version) for alias, version in aliases.items()}

    def get_champion(self) -> int | None:
        return self.get_aliases().get(CHAMPION)

    def require_champion(self) -> int:
        if (version := self.get_champion()) is None:
            raise InputError(f"{self.name} has no champion yet. Run `gati run {self.name}` first.")
        return version

    def set_alias(self, alias: str, version: int | None) -> None:
        """Point `alias` at `version`, or delete it if `version` is None."""
        if self.get_aliases().get(alias) == version:
            return
        if version is None:
            self.client.delete_registered_model_alias(self.name, alias)
        else:
            self.client.set_registered_model_alias(self.name, alias, str(version))

    def get_version(self, version: int) -> ModelVersion:
        try:
            return self.client.get_model_version(self.name, str(version))
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            raise InputError(
                f"{self.name} has no version {version}. `gati ui` lists them."
            ) from None

    def list_versions(self, tags: dict[str, str] | None = None) -> list[int]:
        """Return the versions that have all `tags`, whose values are not escaped, in order."""
        filters = [f"tags.{key} = '{value}'" for key, value in (tags or {}).items()]
        versions = self.client.search_model_versions(
            " and ".join([f"name = '{self.name}'", *filters])
        )
        return sorted(int(version.version) for version in versions)

    def get_metrics(self, version: int) -> dict[str, float]:
        """Return the metrics of the run that trained `version`."""
        return self.client.get_run(str(self.get_version(version).run_id)).data.metrics

    def get_location(self, version: int) -> str:
        """Return the URI of the model's files, which loads without a registry connection."""
        return self.client.get_model_version_download_uri(self.name, str(version))

    def create_version(self, model_uri: str, run_id: str, tags: dict[str, str]) -> int:
        if not self._exists():
            description = "Click models. The alias `champion` is the one to serve."
            self.client.create_registered_model(self.name, description=description)
        model_id = model_uri.removeprefix("models:/")
        version = self.client.create_model_version(
            self.name, model_uri, run_id, tags, model_id=model_id
        )
        return int(version.version)

    def set_tags(self, version: int, tags: dict[str, str]) -> None:
        for key, value in tags.items():
            self.client.set_model_version_tag(self.name, str(version), key, value)

    def set_description(self, version: int, text: str) -> None:
        """Text beyond `MAX_DESCRIPTION_LENGTH` is cut off."""
        if len(text) > MAX_DESCRIPTION_LENGTH:
            text = text[: MAX_DESCRIPTION_LENGTH - 1] + "…"
        self.client.update_model_version(self.name, str(version), text)

    def _exists(self) -> bool:
        return bool(self.client.search_registered_models(f"name = '{self.name}'"))

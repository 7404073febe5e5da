"""Compute and storage settings: `platform.toml` in the home. The defaults need no server.

The file holds no secrets. Each client reads its own environment variables: PGPASSWORD,
AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
"""

from urllib.parse import urlsplit

from pydantic import Field, field_validator

from ml.records import Record


class SparkSettings(Record):
    master: str = Field("local[*]", description="Spark's master URL.")
    memory: str | None = Field(
        None,
        description="The driver's heap size. By default 1 GiB + 0.5 GiB per core, up to 8 GiB.",
    )
    options: dict[str, str] = Field({}, description="Additional Spark options.")


class Platform(Record):
    lake: str | None = Field(None, description="An `s3://` prefix for the Delta tables.")
    artifacts: str | None = Field(None, description="An `s3://` prefix for MLflow's artifacts.")
    mlflow_database: str | None = Field(None, description="A `postgresql://` URL for MLflow.")
    dagster_database: str | None = Field(
        None, description="A `postgresql://` URL for Dagster, with a different database."
    )
    spark: SparkSettings = SparkSettings()

    @field_validator("mlflow_database", "dagster_database")
    @classmethod
    def _normalize_database_url(cls, url: str | None) -> str | None:
        if url and urlsplit(url).password:
            raise ValueError("the URL must not contain a password; set PGPASSWORD")
        # SQLAlchemy would choose psycopg 3, and Dagster needs psycopg2.
        return url and url.replace("postgresql://", "postgresql+psycopg2://", 1)

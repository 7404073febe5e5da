"""Builds features from raw `taobao-ads` files with a window function and Spark ML.

python -m benchmarks.peers.plain_spark INPUT_DIRECTORY OUTPUT_DIRECTORY
"""

import sys

from pyspark.ml import Pipeline
from pyspark.ml.feature import (
    Imputer,
    OneHotEncoder,
    StandardScaler,
    StringIndexer,
    VectorAssembler,
)
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from assets.config.platform import Platform, SparkSettings
from assets.storage.spark import get_spark_session

USER_COLUMNS = [
    "cms_segid",
    "cms_group_id",
    "final_gender_code",
    "age_level",
    "pvalue_level",
    "shopping_level",
    "occupation",
    "new_user_class_level",
]
CATEGORICAL_COLUMNS = [*USER_COLUMNS[1:], "pid"]
ID_COLUMNS = ["cms_segid", "adgroup_id", "cate_id", "campaign_id", "customer", "brand"]
VALIDATION_START = 1_494_518_400  # 2017-05-12 00:00 UTC+8
MAX_SEQ_LENGTH, MAX_EVENT_AGE_SECONDS = 50, 90 * 86_400


def add_histories(impressions: DataFrame, events: DataFrame) -> DataFrame:
    """Add the column `history`: the user's latest events strictly before each impression."""
    events = events.select("user", "time", F.struct("time", "btag", "cate", "brand").alias("event"))
    # An expanding frame is faster than one that slides over `MAX_EVENT_AGE_SECONDS`.
    window = Window.partitionBy("user").orderBy("time").rangeBetween(Window.unboundedPreceding, -1)
    rows = impressions.unionByName(events, allowMissingColumns=True)
    rows = rows.withColumn("earlier_events", F.collect_list("event").over(window))
    event_count = F.size("earlier_events")
    seq_length = F.least(event_count, F.lit(MAX_SEQ_LENGTH))
    history = F.filter(
        F.slice("earlier_events", event_count - seq_length + 1, seq_length),
        lambda event: event.time >= F.col("time") - MAX_EVENT_AGE_SECONDS,
    )
    rows = rows.where("event IS NULL").withColumn("history", history)
    return rows.drop("earlier_events", "event")


def build_pipeline() -> Pipeline:
    discrete_columns = CATEGORICAL_COLUMNS + ID_COLUMNS
    return Pipeline(
        stages=[
            Imputer(strategy="median", inputCols=["price"], outputCols=["price_imputed"]),
            StringIndexer(
                inputCols=discrete_columns,
                outputCols=[f"{name}_index" for name in discrete_columns],
                handleInvalid="keep",
            ),
            OneHotEncoder(
                inputCols=[f"{name}_index" for name in CATEGORICAL_COLUMNS],
                outputCols=[f"{name}_one_hot" for name in CATEGORICAL_COLUMNS],
            ),
            VectorAssembler(inputCols=["price_imputed"], outputCol="dense"),
            StandardScaler(inputCol="dense", outputCol="z_scores", withMean=True),
        ]
    )


def main(input_directory: str, output_directory: str) -> None:
    # At 1/10 of the published size, the window's lists exceed gati's default heap.
    spark = get_spark_session(Platform(spark=SparkSettings(memory="6g")))

    def read_csv(name: str, schema: str) -> DataFrame:
        path = f"{input_directory}/{name}.csv"
        return spark.read.csv(path, schema, header=True, nullValue="NULL")

    impressions = read_csv(
        "raw_sample", "user int, time long, adgroup_id int, pid string, nonclk int, clk int"
    )
    events = read_csv("behavior_log", "user int, time long, btag string, cate int, brand int")
    users = read_csv("user_profile", ", ".join(f"{name} int" for name in ["user", *USER_COLUMNS]))
    items = read_csv(
        "ad_feature",
        "adgroup_id int, cate_id int, campaign_id int, customer int, brand int, price double",
    )

    rows = add_histories(impressions.distinct(), events.distinct())
    rows = rows.join(users, "user", "left").join(items, "adgroup_id", "left").persist()
    features = build_pipeline().fit(rows.where(F.col("time") < VALIDATION_START)).transform(rows)
    # The column metadata holds the indexers' vocabularies, which would enter Delta's schema.
    columns = [F.col(name).alias(name, metadata={}) for name in features.columns]
    features.select(*columns).write.format("delta").save(output_directory)


if __name__ == "__main__":
    main(*sys.argv[1:])

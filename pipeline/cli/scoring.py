"""The commands that use the champion: `score` and `recommend`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import DEFAULT_HOME, DatasetArgument, HomeOption, select_existing_dataset
from .output import create_table, redirect_output_to_log, stdout


def score(
    dataset: DatasetArgument,
    input_path: Annotated[
        Path, typer.Option("--input", help="Rows with the data set's user and item columns.")
    ],
    output: Annotated[Path, typer.Option(help="A .csv, .tsv, .jsonl or .parquet file.")],
    home: HomeOption = DEFAULT_HOME,
) -> None:
    """Add the champion's `click_probability` to each row of a file.

    Example: gati score taobao-ads --input pairs.csv --output scored.csv
    """
    selection = select_existing_dataset(dataset, home)
    with redirect_output_to_log(selection.home):
        from pipeline.serving.files import score_file

        row_count = score_file(selection.home, selection.config, input_path, output)
    stdout.print(f"{row_count:,} rows scored into {output}")


def recommend(
    dataset: DatasetArgument,
    user: Annotated[str, typer.Option(help="The user's id.")],
    top: Annotated[int, typer.Option(min=1, help="How many items to show.")] = 10,
    home: HomeOption = DEFAULT_HOME,
) -> None:
    """Rank every item of the catalogue for one user.

    Example: gati recommend taobao-ads --user 42 --top 5
    """
    selection = select_existing_dataset(dataset, home)
    with redirect_output_to_log(selection.home):
        from pipeline.serving.batch_scorer import BatchScorer

        ranking = BatchScorer.from_champion(selection.home, selection.config).recommend(user, top)
    table = create_table("item", "click_probability")
    for item, probability in ranking:
        table.add_row(item, f"{probability:.4f}")
    stdout.print(table)

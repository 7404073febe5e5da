"""The commands that train models: `run`, `study` and `tune`."""

import datetime as dt
import shlex
from pathlib import Path
from typing import Annotated

import typer

from assets.orchestration.outcomes import TRAINING_TAG, TrainingRun
from assets.storage.decisions import Action, DecisionLog, find_gate_decision
from ml.console import console

from .execution import open_runner
from .options import (
    DEFAULT_HOME,
    DatasetArgument,
    HomeOption,
    InputOption,
    ModelsOption,
    ProfileOption,
    SetOption,
    SettingsOption,
    select_dataset,
)
from .output import stdout
from .summary import print_metrics, print_training_run


def run(
    dataset: Annotated[
        str | None, typer.Argument(help="A preset or a TOML description. By default, the demo.")
    ] = None,
    location: InputOption = None,
    home: HomeOption = DEFAULT_HOME,
    day: Annotated[
        dt.datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="The test day. By default the newest."),
    ] = None,
    models: ModelsOption = None,
    profile: ProfileOption = None,
    assignments: SetOption = None,
    settings: SettingsOption = None,
    remember: Annotated[
        bool, typer.Option("--remember", help="Keep these settings for later and scheduled runs.")
    ] = False,
) -> None:
    """Ingest the logs, train, and promote the best model if the gate allows.

    Example: gati run taobao-ads --input ~/tianchi --models gati-rs,din
    """
    selection = select_dataset(
        dataset, home, location, assignments, settings, models=models, profile=profile
    )
    config, directory = selection.config, selection.directory
    console.print(f"{config.name}: {', '.join(config.models)}", style="bold")
    with open_runner(selection, remember) as runner:
        from assets.features.days import choose_test_day
        from assets.requests.days import count_daily_impressions
        from pipeline.jobs import define_daily_assets

        runner.run("ingest", tags={TRAINING_TAG: "true"})
        daily_counts = count_daily_impressions(selection.store)
        test_day = choose_test_day(daily_counts, config, day.date() if day else None)
        runner.run(
            "night",
            assets=[asset.key.path[-1] for asset in define_daily_assets(runner.dataset)],
            partition_key=runner.dataset.get_partition_key(test_day),
        )
        training_run = TrainingRun.load(directory.last_run)
    decision = find_gate_decision(DecisionLog(directory.decisions).load(), training_run.version)
    assert decision and decision.gate
    print_metrics(decision)
    print_training_run(training_run, decision)
    home_option = "" if home == DEFAULT_HOME else f" --home {shlex.quote(str(home))}"
    stdout.print(
        f"\nReport  {directory.path / str(decision.gate.report)}\nLog     {runner.log_path}\n"
        f"Next    gati ui{home_option}",
        style="dim",
    )
    raise typer.Exit(0 if decision.action == Action.PROMOTED else 3)


def study(
    dataset: DatasetArgument,
    location: InputOption = None,
    home: HomeOption = DEFAULT_HOME,
    models: ModelsOption = None,
    folds: Annotated[
        int, typer.Option(min=3, help="Stratified folds, each user's rows together.")
    ] = 10,
    seeds: Annotated[
        int | None, typer.Option(min=2, help="Instead of folds: seeds on the time split.")
    ] = None,
    elderly_alone: Annotated[bool, typer.Option(help="Also train on the elderly alone.")] = True,
    profile: ProfileOption = None,
    assignments: SetOption = None,
    settings: SettingsOption = None,
) -> None:
    """Compare models over folds or seeds, and test whether the differences are significant.

    Example: gati study shop.toml --models gati-rs,bilstm,lstm --folds 5
    """
    selection = select_dataset(
        dataset, home, location, assignments, settings, models=models, profile=profile
    )
    with open_runner(selection) as runner:
        runner.run("ingest")
        runner.run(
            "study", op_config={"folds": folds, "seeds": seeds, "elderly_alone": elderly_alone}
        )


def tune(
    dataset: DatasetArgument,
    location: InputOption = None,
    home: HomeOption = DEFAULT_HOME,
    model: Annotated[str, typer.Option(help="The model to tune.")] = "gati-rs",
    trials: Annotated[int, typer.Option(min=1, help="In all, so a larger number resumes.")] = 20,
    output: Annotated[Path, typer.Option(help="Where the best settings go.")] = Path("tuned.toml"),
    profile: ProfileOption = None,
    assignments: SetOption = None,
) -> None:
    """Search a model's settings on the validation split, for `gati run --settings`.

    Example: gati tune shop.toml --trials 30 --output tuned.toml
    """
    selection = select_dataset(dataset, home, location, assignments, models=model, profile=profile)
    with open_runner(selection) as runner:
        runner.run("ingest")
        runner.run(
            "tune", op_config={"model": model, "trials": trials, "output": str(output.resolve())}
        )

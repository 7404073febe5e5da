"""The commands that create a data set: `init` and `generate`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from ml.errors import InputError

from .output import stdout


def init(
    location: Annotated[str, typer.Argument(help="The logs: a directory, a file or a glob.")],
    output: Annotated[Path, typer.Option(help="The description to write.")] = Path("shop.toml"),
    encoding: Annotated[str, typer.Option(help="The files' text encoding.")] = "utf-8",
    zone: Annotated[str, typer.Option(help="The data set's time zone.")] = "UTC",
    time_format: Annotated[
        str | None, typer.Option(help="A strptime format for ambiguous dates, such as %d/%m/%Y.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the description if it exists.")
    ] = False,
) -> None:
    """Infer a data set's description from its files.

    Example: gati init exports/ --output shop.toml --zone Europe/Berlin
    """
    from pipeline.schema_inference.inference import infer_description, write_description

    if output.suffix.lower() != ".toml":
        raise InputError(f"--output must end in .toml; received {output}.")
    description = infer_description(location, output, encoding, zone, time_format)
    write_description(description, output, overwrite=force)
    stdout.print("\n".join(description.messages))
    if description.unresolved:
        raise InputError(
            "\n".join([f"Wrote {output}, but it is incomplete:", *description.unresolved])
        )
    stdout.print(f"\nWrote {output}. Next: gati run {shlex.quote(str(output))}", style="bold")


def generate(
    dataset: Annotated[Literal["taobao-ads", "taobao-mobile"], typer.Argument(help="The layout.")],
    output_directory: Annotated[Path, typer.Argument(help="The output directory.")],
    users: Annotated[
        int, typer.Option(min=10, help="The number of users. The published ads log has 1,141,729.")
    ] = 10_000,
    seed: Annotated[int, typer.Option(min=0, help="The random seed.")] = 0,
    signal: Annotated[
        Literal["full", "history", "none"],
        typer.Option(help="The inputs that the click probability depends on."),
    ] = "full",
    days: Annotated[
        int, typer.Option(min=1, help="taobao-ads: the number of days with impressions.")
    ] = 8,
    events_per_user: Annotated[
        int,
        typer.Option(min=1, help="taobao-ads: the mean event count. The published log has 630."),
    ] = 100,
    heavy_user: Annotated[
        int, typer.Option(min=0, help="taobao-ads: the event count of the first user.")
    ] = 0,
) -> None:
    """Write synthetic logs in a published layout, with a known oracle AUC.

    Example: gati generate taobao-ads logs/ --users 20000
    """
    from assets.synthetic import ads, mobile

    if dataset == "taobao-mobile":
        ground_truth = mobile.generate_logs(output_directory, users, seed, signal=signal)
    else:
        ground_truth = ads.generate_logs(
            output_directory,
            users,
            seed,
            day_count=days,
            events_per_user=events_per_user,
            signal=signal,
            heavy_user_event_count=heavy_user,
        )
    oracle_auc = (
        "undefined" if ground_truth.oracle_auc is None else f"{ground_truth.oracle_auc:.4f}"
    )
    stdout.print(
        f"{ground_truth.impression_count:,} generated impressions, "
        f"{ground_truth.click_rate:.1%} clicked, in {output_directory}"
    )
    stdout.print(f"The oracle AUC (the test AUC of the true probabilities) is {oracle_auc}.")

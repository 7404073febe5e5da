"""The `gati` command. Each subcommand imports the heavy libraries only when it runs.

Exit codes: 0 promoted or done, 3 a data check or the gate refused, 2 bad input or usage, and 1
anything else.
"""

import sys

import typer

from ml.console import console
from ml.errors import InputError

from . import data, ingestion, review, scoring, servers, training
from .output import format_error

app = typer.Typer(
    help="From raw click logs to a model that is promoted only if it holds up in every age group.",
    epilog="Try `gati run` for a demo on generated logs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(training.run, data.init, data.generate, review.status, servers.ui),
    *(ingestion.ingest, ingestion.sources, ingestion.withdraw, ingestion.quarantine),
    *(scoring.score, scoring.recommend, servers.serve, review.rollback, review.promote),
    *(training.study, training.tune),
):
    app.command(short_help=str(command.__doc__).partition("\n")[0])(command)


def main() -> None:
    try:
        app()
    except InputError as error:
        console.print(str(error), style="red")
        sys.exit(2)
    except Exception as error:
        console.print(format_error(error), style="red")
        sys.exit(1)

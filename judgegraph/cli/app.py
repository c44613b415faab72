"""The program. A command imports its work only when it runs, so that --help is quick."""

from importlib import metadata
from typing import Annotated

import typer
from typer import Option

from judgegraph.cli import judge_commands, label_commands, queue_commands, result_commands
from judgegraph.cli.streams import patient_streams

# Typer's own tracebacks can show local variables, and those may hold keys.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"judgegraph {metadata.version('judgegraph')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Judge what LLM applications say and do."""


app.add_typer(judge_commands.app)
app.add_typer(label_commands.app)
app.add_typer(result_commands.app)
app.add_typer(queue_commands.app)


def main() -> None:
    with patient_streams():
        app(prog_name="judgegraph")

"""The commands about stored runs, and their flags."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from judgegraph.cli.conventions import (
    DEFAULT_STORE,
    BaselineFile,
    HtmlFile,
    MarkdownFile,
    RunName,
    SameStore,
    StoreUrl,
    explained,
    group,
)

app, baseline, runs = group(), group(), typer.Typer(rich_markup_mode=None)
app.add_typer(baseline, name="baseline", help="Set the run that others are compared with.")
app.add_typer(runs, name="runs")


@app.command()
def report(
    run: RunName = "latest",
    html: HtmlFile = None,
    markdown: MarkdownFile = None,
    baseline: BaselineFile = None,
    store: StoreUrl = DEFAULT_STORE,
) -> None:
    """Show a stored run again.

    It is held to its gates with today's labels and baseline. The exit codes are those of `run`.
    """
    with explained():
        from judgegraph.cli.results import report_command

        raise typer.Exit(report_command(run, html, markdown, baseline, store))


@app.command()
def compare(
    sides: Annotated[
        list[str] | None,
        Argument(metavar="RUN", help="One or two: a number, latest, or an exported baseline."),
    ] = None,
    allow_changed_judge: Annotated[
        bool, Option("--allow-changed-judge", help="Compare across a judge's versions too.")
    ] = False,
    store: StoreUrl = DEFAULT_STORE,
) -> None:
    """List what broke and what was fixed.

    It compares two runs, or one (by default the latest) with its baseline.

    Exit codes: 0 no significant regression, 1 a regression, 2 wrong setup, 3 not comparable.
    """
    with explained():
        from judgegraph.cli.results import compare_command

        raise typer.Exit(compare_command(sides or ["latest"], allow_changed_judge, store))


@baseline.command()
def promote(run: RunName = "latest", store: StoreUrl = DEFAULT_STORE) -> None:
    """Make a run the baseline of the runs with its name."""
    with explained():
        from judgegraph.cli.baselines import promote_command

        promote_command(run, store)


@baseline.command()
def export(
    file: Annotated[Path, Argument(metavar="FILE", help="A .jsonl file, to commit.")],
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The suite's, if several have one.")
    ] = None,
    store: StoreUrl = DEFAULT_STORE,
) -> None:
    """Write the baseline to a file. It holds ids and statuses, and no text."""
    with explained():
        from judgegraph.cli.baselines import export_command

        export_command(file, name, store)


@runs.callback(invoke_without_command=True)
def list_runs(
    context: typer.Context,
    limit: Annotated[int, Option(metavar="N", min=1, max=10**6, help="The newest N.")] = 20,
    store: StoreUrl = DEFAULT_STORE,
) -> None:
    """List the stored runs, or prune them."""
    context.obj = store
    if context.invoked_subcommand is None:
        with explained():
            from judgegraph.cli.stored_runs import list_command

            list_command(limit, store)


@runs.command()
def prune(
    context: typer.Context,
    named: Annotated[
        list[str] | None, Argument(metavar="RUN", help="The numbers of the runs to remove.")
    ] = None,
    keep: Annotated[
        int | None, Option(metavar="N", min=0, help="Keep the newest N of each name.")
    ] = None,
    older_than: Annotated[
        float | None, Option(metavar="DAYS", min=0, help="Remove only older runs.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    store: SameStore = None,
) -> None:
    """Remove runs. A baseline stays, and so does a run that people have labelled."""
    with explained():
        from judgegraph.cli.stored_runs import prune_command

        prune_command(named or [], keep, older_than, dry_run, store or context.obj)

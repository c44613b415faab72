"""The progress bar of a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from judgegraph.schema.verdict import Verdict


@contextmanager
def progress_bar(total: int, *, show: bool) -> Iterator[Callable[[Verdict], None]]:
    """Yields what to call with each verdict. The bar is drawn only on a terminal."""
    console = Console(stderr=True)
    if not (show and console.is_terminal):
        yield lambda verdict: None
        return

    counts = dict.fromkeys(("pass", "fail", "abstain", "error"), 0)
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
    )
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task = progress.add_task("", total=total)

        def advance(verdict: Verdict) -> None:
            counts[verdict.status] += 1
            tally = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
            progress.update(task, advance=1, description=tally)

        yield advance
